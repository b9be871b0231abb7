package clients_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const armScope = "https://management.core.windows.net//.default"

var (
	awsClients = map[string][]string{
		"AWS CLI": awsCLI,
		"boto3":   {"python", "testdata/boto3_calls.py", "1"},
		"Go":      {os.Args[0], "aws-sdk"},
	}
	azureClients = map[string][]string{
		"Python": {"python", "testdata/azure_identity_token.py"},
		"Go":     {os.Args[0], "azure-sdk"},
	}
)

// startProxy returns a proxy that has its tokens, and the environment of an
// application beside it, which knows nothing of the broker.
func startProxy(t *testing.T, b *broker, identity string) (*testenv.Process, []string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "token")
	proxy := testenv.Start(t, b.env, testenv.Binary(t), "proxy", "--http-listen", "127.0.0.1:0", "--auth-token-file", file,
		"--namespace", brokertest.Namespace, "--azure", "--aws", "--identity", identity)
	url := "http://" + proxy.Await(t, `"proxy listening","address":"([^"]+)"`)[1]
	proxy.Await(t, `(?s)token ready.*token ready`)
	authToken, err := os.ReadFile(file)
	testenv.NoError(t, err)
	return proxy, append(b.sdkEnv(),
		"AWS_CONTAINER_CREDENTIALS_FULL_URI="+url+"/aws", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE="+file,
		"IDENTITY_ENDPOINT="+url+"/azure", "IDENTITY_HEADER="+string(authToken))
}

func (b *broker) wantAzureToken(t *testing.T, token, clientID, audience string) {
	t.Helper()
	if facts, ok := b.Cloud.Entra.Lookup(token); !ok || facts.ClientID != clientID || !strings.HasPrefix(facts.Audience, audience) {
		t.Errorf("Entra issued it: %v, as %+v; want %s's for %s", ok, facts, clientID, audience)
	}
}

func TestAWSClientsSignThroughTheProxy(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for identity, arn := range signers {
		_, env := startProxy(t, b, identity)
		for name, command := range awsClients {
			t.Run(name+" as "+identity, func(t *testing.T) { testenv.WantMentions(t, output(t, env, command...), arn) })
		}
	}
}

func TestAzureClientsGetTokensThroughTheProxy(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	_, env := startProxy(t, b, brokertest.RoleIdentity)
	for name, command := range azureClients {
		t.Run(name, func(t *testing.T) {
			b.wantAzureToken(t, output(t, env, append(command, armScope)...), brokertest.ClientID, "https://management.")
			b.wantAzureToken(t, output(t, env, append(command, "https://vault.azure.net/.default", brokertest.ClientID)...), brokertest.ClientID, "https://vault.")
			wantFailure(t, "credbroker: INVALID_REQUEST", env, append(command, armScope, brokertest.OtherClientID)...)
			wantFailure(t, "credbroker: CALLER_NOT_GRANTED", env, append(command, "https://storage.azure.com/.default")...)
		})
	}
}

func TestAHundredBoto3CallsOnAShortSessionCauseOneAssumeRole(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	_, env := startProxy(t, b, brokertest.RoleIdentity)
	output(t, env, "python", "testdata/boto3_calls.py", "100")
	output(t, pythonEnv(b.env), "python", "testdata/brokered_calls.py", "100", brokertest.RoleIdentity)

	assumed := b.Cloud.STS.Calls(cloudsim.AssumeRole, cloudsim.Any)
	if len(assumed) != 1 || assumed[0].Params.Get("DurationSeconds") != "900" {
		t.Errorf("want one AssumeRole for 900 s, got %v", assumed)
	}
	if signed := b.Cloud.STS.Count(cloudsim.GetCallerIdentity, cloudsim.Any); signed < 200 {
		t.Errorf("only %d calls were signed", signed)
	}
}

func TestTheProxySurvivesAnOutageAndStopsOnARefusal(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	proxy, env := startProxy(t, b, brokertest.RoleIdentity)
	aws, azure := awsClients["Go"], append(azureClients["Go"], armScope)

	b.process.Signal(syscall.SIGKILL)
	b.process.Wait(t)
	testenv.WantMentions(t, output(t, env, aws...), signers[brokertest.RoleIdentity])
	b.wantAzureToken(t, output(t, env, azure...), brokertest.ClientID, "https://management.")

	b.SetGranted(t, false)
	b.Serve(t, b.address)
	proxy.Await(t, `(?s)no token to serve.*no token to serve`)
	wantFailure(t, "credbroker: CALLER_NOT_GRANTED", env, azure...)
	for name, command := range awsClients {
		t.Run(name, func(t *testing.T) { wantFailure(t, "credbroker: CALLER_NOT_GRANTED", env, command...) })
	}

	proxy.Signal(syscall.SIGTERM)
	if code := proxy.Wait(t); code != 0 {
		t.Errorf("the proxy left with code %d", code)
	}
}

// docs/how-to/proxy.md warns of this. If it fails, the SDK has changed and the warning can go.
func TestTheJavaScriptSDKKeepsItsLastKeysAfterARefusal(t *testing.T) {
	t.Parallel()
	needNode(t)
	b := startBroker(t)
	_, env := startProxy(t, b, brokertest.StaticIdentity)
	program := testenv.Start(t, env, "node", "testdata/ignores_refusal.mts")
	keyID := program.Await(t, `before: (\w+)\n`)[1]
	b.SetGranted(t, false)
	program.Await(t, "after: "+keyID)
}

func TestNoRunningProgramBecomesTheGlobalIdentityWhenItsSecretIsDeleted(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	own := string(testenv.Must(os.ReadFile(filepath.Join(b.Manifests, "azure.yaml"))))
	fx.Write(t, b.Manifests, "global.yaml", fx.Join(
		strings.NewReplacer("aso-credential", "aso-controller-settings", brokertest.Namespace, "credbroker-system", "5ab5", "610b").Replace(own),
		fx.Grant("global", brokertest.Caller, "namespaces: {list: [team-a]}", "azure: {allowGlobal: true}"),
		"{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}",
	))
	proxy, env := startProxy(t, b, brokertest.RoleIdentity)
	watch := testenv.Start(t, b.env, testenv.Binary(t), "token", "-n", "team-a", "--azure", "--watch")
	watch.Await(t, "Access token")
	python := testenv.Start(t, pythonEnv(b.env), testenv.Program(t, "python"), "testdata/long_running.py")
	python.Await(t, "AKIAFIRST")

	// The change comes during a restart, so that no stream of the broker sees it.
	b.process.Signal(syscall.SIGKILL)
	b.process.Wait(t)
	testenv.NoError(t, os.Remove(filepath.Join(b.Manifests, "azure.yaml")))
	b.Serve(t, b.address)
	testenv.WantMentions(t, output(t, b.env, credbroker(t, "config -n team-a --azure")...), "aso-controller-settings")

	for _, program := range []*testenv.Process{proxy, watch} {
		testenv.WantMentions(t, program.Await(t, "IDENTITY_CHANGED|Level: +global|token ready.*aso-controller-settings")[0], "IDENTITY_CHANGED")
	}
	wantFailure(t, "credbroker: IDENTITY_CHANGED", env, append(azureClients["Go"], armScope)...)
	if !t.Failed() {
		python.Await(t, "refused: IDENTITY_CHANGED")
	}
}
