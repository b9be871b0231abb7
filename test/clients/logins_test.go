package clients_test

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/sim/sandbox"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// loginBroker is a sandbox, since that keeps calls to a registry's real name in the process.
type loginBroker struct {
	*sandbox.Sandbox
	client *client.Client
	env    []string
}

func startLoginBroker(t *testing.T, loginsOnly bool) *loginBroker {
	b := &loginBroker{Sandbox: testenv.Must(sandbox.Start(t.TempDir(), sandbox.Options{}))}
	t.Cleanup(func() { testenv.NoError(t, b.Close()) })
	testenv.NoError(t, b.Apply("objects.yaml", fx.Join(fx.Namespace("a"), fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.Controller("{}"), fx.Role("r", "", "{}"),
		fx.Grant("g", fx.Caller, "namespaces: {all: true}", "azure: {}", "aws: {}", fx.Logins, fmt.Sprint("loginsOnly: ", loginsOnly)))))
	files := testenv.Must(b.Issue("client", fx.Caller))
	b.client = testenv.Must(client.New(b.Address, files))
	t.Cleanup(func() { _ = b.client.Close() })
	b.env = []string{
		"CREDBROKER_BROKER=" + b.Address, "CREDBROKER_CA=" + files.CAFile, "CREDBROKER_CERT=" + files.CertFile, "CREDBROKER_KEY=" + files.KeyFile,
		"CREDBROKER_TIMEOUT=90s", "AWS_ENDPOINT_URL=" + b.Endpoints.STSURL,
	}
	return b
}

func writeFile(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	testenv.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// startRegistry runs the Distribution registry, which accepts only login. The variables that it
// returns take a program there, under the name host.
func startRegistry(t *testing.T, host string, login *brokerv1.LoginToken) (env []string) {
	dir, address, ca := t.TempDir(), testenv.FreeAddress(t), testenv.Must(mtls.NewCA("registry", time.Hour))
	files := brokertest.WriteKeyPair(t, testenv.Must(ca.IssueServer(time.Hour, host)), ca)
	hash := testenv.Must(bcrypt.GenerateFromPassword([]byte(login.GetPassword()[:72]), bcrypt.MinCost)) // It reads no further.
	config := writeFile(t, dir, "config.yaml", fmt.Sprintf(
		"{version: 0.1, storage: {inmemory: {}}, auth: {htpasswd: {realm: test, path: %q}}, http: {addr: %q, tls: {certificate: %q, key: %q}}}",
		writeFile(t, dir, "htpasswd", login.GetUsername()+":"+string(hash)+"\n"), address, files.Cert, files.Key))
	testenv.Start(t, nil, testenv.Program(t, "docker-registry"), "serve", config).Await(t, "listening on")
	_, port, _ := net.SplitHostPort(address)
	return append(startProxyTo(t, http.StatusOK, port).env(), "SSL_CERT_FILE="+files.CA)
}

func TestCranePullsThroughTheCredentialHelper(t *testing.T) {
	t.Parallel()
	b, dir := startLoginBroker(t, true), t.TempDir()
	testenv.NoError(t, os.Symlink(testenv.Binary(t), filepath.Join(dir, "docker-credential-credbroker")))
	writeFile(t, dir, "config.json", fmt.Sprintf(`{"credHelpers": {%q: "credbroker", %q: "credbroker"}}`, fx.ACR, fx.ECR))
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	testenv.NoError(t, files.WriteHeader(&tar.Header{Name: "greeting"}))
	testenv.NoError(t, files.Close())
	helper := slices.Concat(b.env, []string{
		"PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH"), "DOCKER_CONFIG=" + dir,
		"CREDBROKER_NAMESPACE=a", "CREDBROKER_AZURE=true", "CREDBROKER_AWS=true", "CREDBROKER_IDENTITY=AWSClusterRoleIdentity/r",
	})

	for host, target := range map[string]*brokerv1.Target{fx.ACR: fx.Azure("a", nil), fx.ECR: fx.AWS("a", "Role/r")} {
		token, err := b.client.Token(t.Context(), target, client.RegistryLogin(host))
		testenv.NoError(t, err)
		registry, image := startRegistry(t, host, token.Reveal().GetLogin()), host+"/app:1"
		env := slices.Concat(helper, registry)
		output(t, env, "crane", "append", "--oci-empty-base", "--new_layer", writeFile(t, dir, "layer.tar", layer.String()), "--new_tag", image)
		testenv.WantMentions(t, output(t, env, "crane", "export", image, "-"), "greeting")
		wantFailure(t, "UNAUTHORIZED", append(registry, "DOCKER_CONFIG="+t.TempDir(), "HOME="+t.TempDir()), "crane", "manifest", image)
		wantFailure(t, "NAMESPACE_NOT_FOUND", slices.Concat(helper, startRegistry(t, fx.ECR, token.Reveal().GetLogin()), []string{"CREDBROKER_NAMESPACE=gone"}),
			"crane", "manifest", fx.ECR+"/app:1")
	}
}

func TestKubectlLogsInWithAnExecCredential(t *testing.T) {
	t.Parallel()
	b := startLoginBroker(t, true)
	cluster := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) }))
	defer cluster.Close()
	ca := base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----\n" + base64.StdEncoding.EncodeToString(cluster.Certificate().Raw) + "\n-----END CERTIFICATE-----\n"))
	for version, c := range map[string]struct {
		flags  string
		target *brokerv1.Target
	}{"v1": {"--aws, --identity, AWSClusterRoleIdentity/r", fx.AWS("a", "Role/r")}, "v1beta1": {"--azure", fx.Azure("a", nil)}} {
		kubeconfig := writeFile(t, t.TempDir(), "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c,
  contexts: [{name: c, context: {cluster: c, user: u}}], clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %q}}],
  users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/%s, interactiveMode: Never, command: %q,
    args: [token, --namespace, a, %s, --cluster, %s, --output, exec-credential]}}}]}`, cluster.URL, ca, version, testenv.Binary(t), c.flags, fx.Cluster))
		got := output(t, b.env, "kubectl", "--kubeconfig", kubeconfig, "get", "--raw", "/whoami")
		if want := testenv.Must(b.client.Token(t.Context(), c.target, client.ClusterLogin(fx.Cluster))); got != "Bearer "+want.Reveal().GetLogin().GetPassword() {
			t.Errorf("%s: the cluster got %.40q", version, got)
		}
	}
}

func TestBotocoreAgreesWithTheSignaturesOfThePythonClientsLogins(t *testing.T) {
	t.Parallel()
	b := startLoginBroker(t, false)
	testenv.WantMentions(t, output(t, pythonEnv(b.env), "python", "testdata/logins.py", fx.ECR, fx.Cluster, fx.Database), "k8s-aws-v1 True", "rds a True", "ecr AWS")
}

func TestWithLoginsOnlyTheProxyAndTheCommandsGiveNoToken(t *testing.T) {
	t.Parallel()
	b, file := startLoginBroker(t, true), filepath.Join(t.TempDir(), "token")
	const role = " -n a --aws --identity AWSClusterRoleIdentity/r"
	wantFailure(t, "CALLER_NOT_GRANTED", b.env, credbroker(t, "token -o credential-process"+role)...)
	wantFailure(t, "for a login", b.env, credbroker(t, "token -o credential-process --cluster "+fx.Cluster+role)...)
	wantFailure(t, "cannot go with --cluster", b.env, credbroker(t, "token --cluster c --registry r"+role)...)
	testenv.WantMentions(t, output(t, b.env, credbroker(t, "explain --database "+fx.Database+role)...), "ALLOWED", "logs in to database")

	proxy := testenv.Start(t, b.env, testenv.Binary(t), strings.Fields("proxy --http-listen 127.0.0.1:0 --azure --auth-token-file "+file+role)...)
	url := "http://" + proxy.Await(t, `"proxy listening","address":"([^"]+)"`)[1]
	proxy.Await(t, `(?s)no token to serve.*no token to serve`)
	env := []string{
		"AWS_ENDPOINT_URL=" + b.Endpoints.STSURL, "AWS_REGION=us-east-1", "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + url + "/aws", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + file,
		"IDENTITY_ENDPOINT=" + url + "/azure", "IDENTITY_HEADER=" + string(testenv.Must(os.ReadFile(file))),
	}
	wantFailure(t, "CALLER_NOT_GRANTED", env, awsClients["Go"]...)
	for _, scope := range []string{armScope, "https://containerregistry.azure.net/.default"} {
		wantFailure(t, "CALLER_NOT_GRANTED", env, append(azureClients["Go"], scope)...)
	}
}
