package clients_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/credbroker/credbroker/internal/inject"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// companyProxy is an HTTP proxy that answers every request with one status. With 200 it opens a
// tunnel, to the port that was asked for on loopback.
type companyProxy struct {
	address  string
	requests testenv.Buffer
}

func startCompanyProxy(t *testing.T, status int) *companyProxy { return startProxyTo(t, status, "") }

// startProxyTo takes every host to a port on loopback or, without one, to the port that was asked for.
func startProxyTo(t *testing.T, status int, port string) *companyProxy {
	p := &companyProxy{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&p.requests, r.Method, r.Host)
		if status != http.StatusOK {
			http.Error(w, "a page that quotes hunter2", status)
			return
		}
		upstream, err := net.Dial("tcp", "127.0.0.1:"+cmp.Or(port, r.URL.Port()))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer upstream.Close()
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, conn) }()
		_, _ = io.Copy(conn, upstream)
	}))
	t.Cleanup(server.Close)
	p.address = server.Listener.Addr().String()
	return p
}

func (p *companyProxy) env() []string {
	url := "=http://alice:hunter2@" + p.address
	return []string{"HTTPS_PROXY" + url, "https_proxy" + url, "HTTP_PROXY" + url, "http_proxy" + url, "NO_PROXY=", "no_proxy="}
}

func (p *companyProxy) wantUnused(t *testing.T) {
	t.Helper()
	if requests := p.requests.String(); requests != "" {
		t.Errorf("the company's proxy got:\n%s", requests)
	}
}

// byName gives a loopback address a name that Go does not know to be loopback, as it does "localhost".
func byName(address string) string { return strings.Replace(address, "127.0.0.1", "LocalHost", 1) }

func TestAClientUsesAnHTTPProxyForTheBrokerOnlyIfAsked(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	env := append(pythonEnv(b.env), "CREDBROKER_BROKER="+byName(b.address), "CREDBROKER_SERVER_NAME="+brokertest.ServerName)
	for name, command := range map[string][]string{
		"Go":     credbroker(t, "whoami"),
		"Python": {"python", "-c", "import credbroker; print(credbroker.Client.from_environment().whoami())"},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := startCompanyProxy(t, http.StatusOK)
			testenv.WantMentions(t, output(t, slices.Concat(env, proxy.env()), command...), brokertest.Caller)
			proxy.wantUnused(t)
			testenv.WantMentions(t, output(t, append(slices.Concat(env, proxy.env()), "CREDBROKER_USE_HTTPS_PROXY=true"), command...), brokertest.Caller)
			testenv.WantMentions(t, proxy.requests.String(), "CONNECT")
		})
	}

	refusing := slices.Concat(env, startCompanyProxy(t, http.StatusProxyAuthRequired).env())
	_, stderr, _ := testenv.Run(t, refusing, testenv.Binary(t), "whoami", "--use-https-proxy", "--timeout=10s")
	if !strings.Contains(stderr, "the HTTP proxy answered 407") || strings.Contains(stderr, "hunter2") {
		t.Errorf("after the proxy's refusal: %s", stderr)
	}
	wantFailure(t, "--use-https-proxy", refusing, credbroker(t, "whoami --timeout 1s --broker "+byName(testenv.FreeAddress(t)))...)
}

func TestEnrollmentUsesNoHTTPProxy(t *testing.T) {
	t.Parallel()
	o, proxy := onboard(t, "1h"), startCompanyProxy(t, http.StatusOK)
	env := append(slices.Concat(o.env(), proxy.env()), "CREDBROKER_ENROLL_ADDRESS="+byName(o.enrollAddress), "CREDBROKER_SERVER_NAME="+brokertest.ServerName)
	for _, line := range []string{"whoami", "enroll --once --dir " + t.TempDir()} {
		output(t, env, credbroker(t, line+" --timeout 1m")...)
	}
	proxy.wantUnused(t)
}

func TestTheNodeExampleUsesNoHTTPProxy(t *testing.T) {
	t.Parallel()
	needNode(t)
	proxy := startCompanyProxy(t, http.StatusOK)
	testenv.WantMentions(t, output(t, append(startDev(t), proxy.env()...), "node", testenv.Path("examples/node/src/main.ts")), "Azure: a token")
	proxy.wantUnused(t)
}

// exampleEnv returns the variables with a value that the first container of a file of deploy/examples
// has, after injection. It fails the test for one that the guide does not name.
func exampleEnv(t *testing.T, file, guide string) (env []string) {
	t.Helper()
	var deployment appsv1.Deployment
	first, _, _ := bytes.Cut(testenv.Must(os.ReadFile(testenv.Path("deploy/examples", file))), []byte("\n---"))
	if bytes.Contains(first, []byte("credbroker.dev/inject")) {
		ca, _ := fx.ClientCertificatePEM()
		first = testenv.Must(inject.Manifests(first, inject.Options{CA: []byte(ca)}))
	}
	testenv.NoError(t, yaml.Unmarshal(first, &deployment))
	page := string(testenv.Must(os.ReadFile(testenv.Path("docs", guide))))
	for _, v := range deployment.Spec.Template.Spec.Containers[0].Env {
		if !strings.Contains(page, v.Name) {
			t.Errorf("%s does not name %s", guide, v.Name)
		}
		if v.ValueFrom == nil {
			env = append(env, v.Name+"="+v.Value)
		}
	}
	return env
}

func TestTheProxysExampleWorksInAPodThatHasAnHTTPProxy(t *testing.T) {
	t.Parallel()
	b, company := startBroker(t), startCompanyProxy(t, http.StatusForbidden)
	_, sidecar := startProxy(t, b, brokertest.RoleIdentity)
	sidecar = slices.DeleteFunc(sidecar, func(entry string) bool { return strings.Contains(entry, "_REGION=") })
	env := slices.Concat(company.env(), exampleEnv(t, "sidecar-proxy.yaml", "how-to/proxy.md"), sidecar)

	testenv.WantMentions(t, output(t, env, "python", "-c", "import boto3; print(boto3.Session().region_name)"), "eu-west-1")
	b.wantAzureToken(t, output(t, env, append(azureClients["Python"], armScope)...), brokertest.ClientID, "https://management.")
	testenv.WantMentions(t, output(t, env, awsClients["boto3"]...), signers[brokertest.RoleIdentity])
	company.wantUnused(t)
}

// After a refusal, the SDK for Java goes on to the node's role unless the last variable is set.
func TestTheAWSExamplesSetWhatTheSDKsNeed(t *testing.T) {
	for file, guide := range map[string]string{"sidecar-proxy.yaml": "how-to/proxy.md", "sts-pod.yaml": "how-to/sts-endpoint.md"} {
		env := exampleEnv(t, file, guide)
		for _, name := range []string{"NO_PROXY", "no_proxy", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_EC2_METADATA_DISABLED"} {
			if lookUp(env, name) == "" {
				t.Errorf("%s does not set %s", file, name)
			}
		}
	}
}
