package clients_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// The controllers do not run. The test makes their two calls, with what the guide's objects say.
func TestTheSTSGuidesObjectsGiveCertManagerAndExternalSecretsTheTenantsRole(t *testing.T) {
	t.Parallel()
	cluster, kit := kubetest.Shared(t), brokertest.New(t, fx.Caller)
	tenant := cluster.Namespace(t, "team")
	guide := strings.NewReplacer("team-a", tenant, "123456789012", fx.Account).Replace(string(testenv.Must(os.ReadFile(testenv.Path("docs/how-to/sts-endpoint.md")))))
	find := func(pattern string) string {
		t.Helper()
		found := regexp.MustCompile(pattern).FindStringSubmatch(guide)
		if found == nil {
			t.Fatalf("the guide has nothing like %s", pattern)
		}
		return found[1]
	}

	const root = "arn:aws:iam::111111111111:user/root"
	kit.Cloud.STS.SetUser(cloudsim.User{ARN: root, AccessKeyID: fx.AccessKeyID("root"), SecretAccessKey: fx.Password("root")})
	kit.Cloud.STS.SetRole(cloudsim.Role{ARN: fx.RoleARN(tenant), Trusts: []string{root}})
	allowed := "{list: [" + tenant + "]}"
	cluster.Apply(t, fx.Join(fx.Namespace(fx.BrokerNamespace), fx.Static("root", allowed), fx.Keys("root", "root"), fx.Role(tenant, "Static/root", allowed)))
	for _, kind := range []string{"CallerGrant", "ServiceAccount", "Role", "RoleBinding"} {
		cluster.Apply(t, find(`(apiVersion: .*\nkind: `+kind+`\n(?s:.*?))\n(?:---|`+"```)"))
	}
	broker := kit.StartBroker(t, nil, append(brokertest.ServiceAccountFlags(t), "--kubeconfig="+kubetest.Kubeconfig(t, cluster.Config))...)
	_, address := brokertest.ServiceAccountAddresses(t, broker.Process)
	broker.AwaitReady(t)
	endpoint := sts.New(sts.Options{
		BaseEndpoint: aws.String("https://" + address), Region: "eu-west-1",
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: kit.AnonymousTLS(), DisableKeepAlives: true}},
	})

	certManager := kubernetes.NewForConfigOrDie(cluster.User(t, "system:serviceaccount:cert-manager:cert-manager"))
	for name, controller := range map[string]struct {
		kube           kubernetes.Interface
		role, audience string
	}{
		"External Secrets": {cluster.Clientset, find(`eks.amazonaws.com/role-arn: (.+)`), find(`eks.amazonaws.com/audience: (.+)`)},
		"cert-manager":     {certManager, find(`    role: (.+)`), find(`audiences: \[(.+)\]`)},
	} {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{controller.audience}}}
		token, err := controller.kube.CoreV1().ServiceAccounts(tenant).CreateToken(t.Context(), "app", request, metav1.CreateOptions{})
		testenv.NoError(t, err)
		session, err := endpoint.AssumeRoleWithWebIdentity(t.Context(), &sts.AssumeRoleWithWebIdentityInput{
			RoleArn: &controller.role, RoleSessionName: aws.String("controller"), WebIdentityToken: &token.Status.Token,
		})
		testenv.NoError(t, err)
		if owner, _ := brokertest.OwnerOf(kit.Cloud, *session.Credentials.AccessKeyId); owner != fx.RoleARN(tenant) {
			t.Errorf("%s got a session of %q", name, owner)
		}
	}
}
