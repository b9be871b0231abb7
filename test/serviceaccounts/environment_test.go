// Package serviceaccounts_test tries enrollment and the STS and Entra endpoints of the real binary, with a real
// API server's tokens.
package serviceaccounts_test

import (
	"crypto/rand"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

const printTokenVariable = "TEST_PRINT_AZURE_TOKEN"

func TestMain(m *testing.M) {
	if os.Getenv(printTokenVariable) == "" {
		kubetest.Main(m)
	} else if err := printGoToken(); err != nil {
		log.Fatal(err)
	}
}

// environment is a broker and two tenants. Each has a role of its own name, which its
// ServiceAccount app may use on both listeners.
type environment struct {
	*kubetest.Cluster
	*brokertest.Kit
	t                                       *testing.T
	a, b                                    string
	grant                                   string
	link                                    *kubetest.Link // from the broker to the API server
	broker                                  *brokertest.Broker
	enrollAddress, stsAddress, entraAddress string
}

func newEnvironment(t *testing.T) *environment {
	cluster := kubetest.Shared(t)
	e := &environment{Cluster: cluster, Kit: brokertest.New(t, fx.Caller), t: t, a: cluster.Namespace(t, "a"), b: cluster.Namespace(t, "b")}
	const root = "arn:aws:iam::111111111111:user/root"
	e.Cloud.STS.SetUser(cloudsim.User{ARN: root, AccessKeyID: fx.AccessKeyID("root"), SecretAccessKey: fx.Password("root")})
	e.Apply(t, fx.Join(fx.Namespace(fx.BrokerNamespace), fx.Static("root", "{}"), fx.Keys("root", "root")))
	for _, tenant := range []string{e.a, e.b} {
		e.Cloud.STS.SetRole(cloudsim.Role{ARN: fx.RoleARN(tenant), Trusts: []string{root}})
		e.Apply(t, fx.Role(tenant, "Static/root", "{list: ["+tenant+"]}"))
	}
	tenants := "[" + e.a + ", " + e.b + "]"
	e.grant = fx.Grant(e.a, "spiffe://cluster.local/ns/{namespace}/sa/app",
		"namespaces: {list: "+tenants+"}", "awsRoleIdentities: "+tenants, "allowEnrollment: true", "allowSTSEndpoint: true")
	e.Apply(t, e.grant)

	e.link = kubetest.NewLink(t, cluster.Config)
	e.broker = e.StartBroker(t, nil, append(brokertest.ServiceAccountFlags(t), "--kubeconfig="+kubetest.Kubeconfig(t, e.link.Config), "--log-level=debug")...)
	e.enrollAddress, e.stsAddress = brokertest.ServiceAccountAddresses(t, e.broker.Process)
	e.entraAddress = brokertest.EntraAddress(t, e.broker.Process)
	e.broker.AwaitReady(t)
	return e
}

func (e *environment) podToken(namespace, pod, audience string) string {
	return testenv.Must(e.PodToken(e.t.Context(), namespace, "app", pod, audience))
}

func (e *environment) tokenFile(token string) string {
	path := filepath.Join(e.t.TempDir(), rand.Text())
	testenv.NoError(e.t, os.WriteFile(path, []byte(token), 0o600))
	return path
}

func (e *environment) enroll(token string) error {
	conn := e.DialAnonymously("", e.enrollAddress)
	defer conn.Close()
	_, err := brokertest.Enroll(e.t.Context(), conn, token)
	return err
}

// assumeRole asks the endpoint once, for tenant a's role.
func (e *environment) assumeRole(token string) error {
	client := sts.New(sts.Options{
		BaseEndpoint: aws.String("https://" + e.stsAddress), Region: "us-east-1", Retryer: aws.NopRetryer{},
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: e.AnonymousTLS(), DisableKeepAlives: true}},
	})
	_, err := client.AssumeRoleWithWebIdentity(e.t.Context(), &sts.AssumeRoleWithWebIdentityInput{
		RoleArn: aws.String(fx.RoleARN(e.a)), RoleSessionName: aws.String("test"), WebIdentityToken: &token,
	})
	return err
}
