package serviceaccounts_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// withClaim returns a copy of a real token with one claim changed, and so a wrong signature.
func withClaim(token, name string, value any) string {
	claims := jwt.MapClaims{}
	parsed, parts, _ := jwt.NewParser().ParseUnverified(token, claims)
	claims[name] = value
	return testenv.Must(parsed.SigningString()) + "." + parts[2]
}

func TestBadTokensAreRefusedOnBothListenersAndNeverLogged(t *testing.T) {
	e := newEnvironment(t)
	var presented []string
	for audience, listener := range map[string]struct {
		present func(string) error
		says    string
	}{
		brokertest.EnrollAudience: {e.enroll, "Unauthenticated"},
		brokertest.STSAudience:    {e.assumeRole, "InvalidIdentityToken"},
	} {
		good, ofDeletedPod := e.podToken(e.a, audience, audience), e.podToken(e.a, "deleted-"+audience, audience)
		testenv.NoError(t, e.Clientset.CoreV1().Pods(e.a).Delete(t.Context(), "deleted-"+audience, metav1.DeleteOptions{}))
		testenv.NoError(t, listener.present(good))
		for name, tc := range map[string]struct{ token, says string }{
			"malformed":        {"not a token", "is not a JWT"},
			"oversized":        {good + strings.Repeat("A", 16<<10), "larger than"},
			"expired":          {withClaim(good, "exp", time.Now().Unix()-1), "has expired"},
			"a person's":       {withClaim(good, "sub", "kubernetes-admin"), "is not a ServiceAccount's"},
			"another tenant's": {withClaim(good, "sub", "system:serviceaccount:"+e.b+":app"), "rejected by the API server"},
			"the API server's": {e.Token(t, e.a, "app"), "is not for the audience"},
			"a deleted pod's":  {ofDeletedPod, "rejected by the API server"},
		} {
			presented = append(presented, good, tc.token)
			// The API server may take a moment to see that the pod is gone.
			testenv.Eventually(t, func() error {
				if err := testenv.Mentions(fmt.Sprint(listener.present(tc.token)), listener.says, tc.says); err != nil {
					return fmt.Errorf("%s, %s: %w", audience, name, err)
				}
				return nil
			})
		}
	}

	unbound := e.Token(t, e.a, "app", brokertest.EnrollAudience)
	testenv.NoError(t, brokertest.CheckRefusal(e.enroll(unbound), brokerv1.ReasonUnauthenticated, "not bound to a pod"))
	// External Secrets Operator sends such a token.
	testenv.NoError(t, e.assumeRole(e.Token(t, e.a, "app", "sts.amazonaws.com", brokertest.STSAudience)))

	output := e.broker.Stdout.String() + e.broker.Stderr.String()
	for _, token := range presented {
		if signature := token[strings.LastIndex(token, ".")+1:]; strings.Contains(output, signature) {
			t.Errorf("a token was logged: %s", output)
		}
	}
}

func TestAnOutageIsNotReportedAsABadToken(t *testing.T) {
	e := newEnvironment(t)
	enrollToken, stsToken := e.podToken(e.a, "one", brokertest.EnrollAudience), e.podToken(e.a, "two", brokertest.STSAudience)
	thaw := e.link.Freeze(t)
	testenv.NoError(t, brokertest.CheckRefusal(e.enroll(enrollToken), brokerv1.ReasonNotSynced))
	testenv.WantMentions(t, fmt.Sprint(e.assumeRole(stsToken)), "ServiceUnavailable")
	thaw()
	testenv.Eventually(t, func() error { return errors.Join(e.enroll(enrollToken), e.assumeRole(stsToken)) })
}

func TestUnsafeFlagsStopTheStart(t *testing.T) {
	kit := brokertest.New(t, "caller.example")
	base := append(brokertest.ServiceAccountFlags(t), "serve", "--listen=127.0.0.1:0",
		"--tls-cert="+kit.Server.Cert, "--tls-key="+kit.Server.Key, "--client-ca="+kit.Server.CA,
		"--kubeconfig="+kubetest.Kubeconfig(t, kubetest.Shared(t).Config))
	clientCA := brokertest.WriteKeyPair(t, &kit.CA.KeyPair, kit.CA)
	for says, flags := range map[string][]string{
		"must differ":      {"--enroll-audience=credbroker-sts"},
		"--entra-audience": {"--entra-audience=api://AzureADTokenExchange"},
		"or a cloud's":     {"--aws-audiences=credbroker-enroll"},
		"the API server's": {"--sts-audience=https://kubernetes.default.svc"},
		"share a CA":       {"--enroll-ca-cert=" + clientCA.Cert, "--enroll-ca-key=" + clientCA.Key},
		"need a cluster":   {"--manifests=" + t.TempDir()},
		"--trust-domain":   {"--trust-domain=a/ns/b"},
	} {
		_, stderr, exitCode := testenv.Run(t, kit.CloudEnv(), testenv.Binary(t), append(base, flags...)...)
		testenv.WantMentions(t, stderr, says)
		if exitCode != 1 {
			t.Errorf("%v: exit code %d", flags, exitCode)
		}
	}
}

func TestADeletedTenantsCertificateAndTokenGetNothingOfTheNextTenant(t *testing.T) {
	e := newEnvironment(t)
	stsToken := e.podToken(e.a, "one", brokertest.STSAudience)
	conn := e.DialAnonymously("", e.enrollAddress)
	defer conn.Close()
	config := e.AnonymousTLS()
	config.Certificates = []tls.Certificate{testenv.Must(brokertest.Enroll(t.Context(), conn, e.podToken(e.a, "two", brokertest.EnrollAudience)))}
	enrolled := testenv.Must(grpc.NewClient(e.broker.Address, grpc.WithTransportCredentials(credentials.NewTLS(config))))
	defer enrolled.Close()
	getToken := func() error {
		_, err := brokerv1.NewBrokerServiceClient(enrolled).GetToken(t.Context(), &brokerv1.GetTokenRequest{Target: fx.AWS(e.a, "Role/"+e.a)})
		return err
	}
	testenv.NoError(t, errors.Join(getToken(), e.assumeRole(stsToken)))

	// These are the steps of the namespace controller, which does not run here.
	core := e.Clientset.CoreV1()
	testenv.NoError(t, core.Namespaces().Delete(t.Context(), e.a, metav1.DeleteOptions{}))
	testenv.NoError(t, core.ServiceAccounts(e.a).Delete(t.Context(), "app", metav1.DeleteOptions{}))
	old := testenv.Must(core.Namespaces().Get(t.Context(), e.a, metav1.GetOptions{}))
	old.Spec.Finalizers = nil
	testenv.Must(core.Namespaces().Finalize(t.Context(), old, metav1.UpdateOptions{}))
	e.Apply(t, fx.Namespace(e.a))
	next := e.podToken(e.a, "three", brokertest.STSAudience)

	testenv.Eventually(t, func() error {
		return brokertest.CheckRefusal(getToken(), brokerv1.ReasonUnauthenticated, "has been deleted")
	})
	testenv.WantMentions(t, fmt.Sprint(e.assumeRole(stsToken)), "InvalidIdentityToken")
	testenv.Eventually(t, func() error { return e.assumeRole(next) })
}
