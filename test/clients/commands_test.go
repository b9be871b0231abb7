package clients_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
)

func credbroker(t *testing.T, line string) []string {
	return append([]string{testenv.Binary(t)}, strings.Fields(line)...)
}

func TestTheAWSCLISignsWithTheTokenCommandsOutput(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for identity, arn := range signers {
		token := fmt.Sprintf("%q token --namespace team-a --aws --identity %s", testenv.Binary(t), identity)
		t.Run("credential_process as "+identity, func(t *testing.T) {
			config := filepath.Join(t.TempDir(), "config")
			testenv.NoError(t, os.WriteFile(config, []byte("[default]\ncredential_process = "+token+" -o credential-process\n"), 0o600))
			testenv.WantMentions(t, output(t, append(b.env, "AWS_CONFIG_FILE="+config), awsCLI...), arn)
		})
		t.Run("env as "+identity, func(t *testing.T) {
			testenv.Program(t, "aws")
			script := `eval "$(` + token + ` -o env)" && ` + strings.Join(awsCLI, " ")
			testenv.WantMentions(t, output(t, append(b.env, "AWS_SESSION_TOKEN=left-over"), "sh", "-c", script), arn)
		})
	}
}

func TestTheCommandsAnswerPeopleAndScripts(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for line, wants := range map[string][]string{
		"whoami":                    {brokertest.Caller, "tests"},
		"whoami -o json":            {`"caller": "` + brokertest.Caller},
		"config -n team-a --azure":  {"Secret/team-a/aso-credential", "client secret", b.Endpoints.ARMURL},
		"explain -n team-a --azure": {"ALLOWED", "ok ", "grant"},
		"config -n team-a --aws --identity " + brokertest.RoleIdentity + " --region eu-west-1 -o json": {`"account_id": "123456789012"`, "eu-west-1"},
		"token -n team-a --aws --identity " + brokertest.StaticIdentity:                                {"first-secret", "static keys"},
	} {
		testenv.WantMentions(t, output(t, b.env, credbroker(t, line)...), wants...)
	}

	var reply struct {
		Token struct {
			Azure map[string]string `json:"azure"`
		} `json:"token"`
	}
	testenv.NoError(t, json.Unmarshal([]byte(output(t, b.env, credbroker(t, "token -n team-a --azure -o json")...)), &reply))
	b.wantAzureToken(t, reply.Token.Azure["access_token"], brokertest.ClientID, "https://management.")

	stdout, stderr, code := testenv.Run(t, b.env, testenv.Binary(t), "explain", "-n", "team-a", "--azure", "--credential-from", "absent")
	if code != 1 || stderr != "" || !strings.HasPrefix(stdout, "REFUSED: CREDENTIAL_NOT_FOUND\n") || !strings.Contains(stdout, "FAIL") {
		t.Errorf("a refused explain left with code %d:\n%s%s", code, stdout, stderr)
	}
	wantFailure(t, "CALLER_NOT_GRANTED", b.env, credbroker(t, "token -n team-b --azure")...)
	wantFailure(t, "--credential-from has an empty value", b.env, credbroker(t, "token -n team-a --azure --credential-from=")...)
}

func TestTokenWatchPrintsEachChangeUntilARefusal(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	watch := testenv.Start(t, b.env, testenv.Binary(t), "token", "-n", "team-a", "--azure", "--watch")
	watch.Await(t, brokertest.ClientID)
	b.SetAzureClient(t, brokertest.OtherClientID)
	watch.Await(t, brokertest.OtherClientID)
	b.SetGranted(t, false)
	if code := watch.Wait(t); code != 1 || strings.Count(watch.Stdout.String(), "Access token:") != 2 {
		t.Errorf("left with code %d:\n%s", code, watch.Stdout.String())
	}
	testenv.WantMentions(t, watch.Stderr.String(), "CALLER_NOT_GRANTED")
}

func TestACommandSaysWhyItCannotConnect(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	dir, err := os.MkdirTemp("", "") // t.TempDir is too long for a socket.
	testenv.NoError(t, err)
	defer os.RemoveAll(dir)
	output(t, nil, testenv.Binary(t), "certs", "--dir", dir, "--client", brokertest.Caller)
	stranger := mtls.Files{CA: filepath.Join(dir, "ca.crt"), Cert: filepath.Join(dir, "client.crt"), Key: filepath.Join(dir, "client.key")}
	for advice, flags := range map[string][]string{
		"not signed by a CA in --ca": {"--ca", stranger.CA},
		"set --server-name":          {"--server-name", "other.test"},
		"does not trust the CA":      {"--cert", stranger.Cert, "--key", stranger.Key},
		"is not the key of":          {"--key", stranger.Key},
		"nothing is listening":       {"--broker", "unix://" + filepath.Join(dir, "absent.sock"), "--timeout", "2s"},
	} {
		wantFailure(t, advice, b.env, slices.Concat(credbroker(t, "whoami"), flags)...)
	}
}

// SPIRE issues such certificates by default.
func TestACommandSaysToReissueABrokersCertificateThatHasOnlyAURI(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	uriOnly := testenv.Must(b.CA.IssueServer(time.Hour, "spiffe://example.test/credbroker"))
	testenv.NoError(t, uriOnly.Write(b.Server.Cert, b.Server.Key))
	wantFailure(t, "reissue it", b.env, credbroker(t, "whoami")...)
	wantFailure(t, "--server-name cannot match a URI", b.env, credbroker(t, "whoami --server-name "+brokertest.ServerName)...)
}

func TestAScriptStopsWithoutItsOldKeysWhenTokenFails(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	const script = `set -e
trap 'echo "left with: ${AWS_ACCESS_KEY_ID-} ${AZURE_ACCESS_TOKEN-}"' EXIT
eval "$("$@")"
echo went on`
	env := append(b.env, "AWS_ACCESS_KEY_ID=old-keys", "AZURE_ACCESS_TOKEN=old-token")
	for _, c := range []struct{ variable, flags, left string }{
		{"", "-n team-b --aws -o env", "old-token"},
		{"", "--aws -n -o env", "old-token"},
		{"", "-nshop --aws -o env", "old-token"},
		{"", "-o env -nprod --aws", "old-token"},
		{"", "-n team-b --azure --output=env", "old-keys"},
		{"", "-n team-a --aws --identity= -oenv", "old-token"},
		{"", "-n team-a --misspelt --aws -o env", "old-token"},
		{"", "-n team-a --timeout soon -o env", ""},
		{"CREDBROKER_OUTPUT=env", "-n team-a --misspelt --aws", "old-token"},
	} {
		stdout, stderr, code := testenv.Run(t, slices.Concat(env, strings.Fields(c.variable)), "sh", append([]string{"-c", script, "sh"}, credbroker(t, "token "+c.flags)...)...)
		if code != 1 || !slices.Equal(strings.Fields(stdout), strings.Fields("left with: "+c.left)) || !strings.HasPrefix(stderr, "credbroker: ") {
			t.Errorf("%s: left with code %d:\n%s%s", c.flags, code, stdout, stderr)
		}
	}
}

func TestAnErrorAboutAFlagNamesItsVariable(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ variables, command, want string }{
		{"CREDBROKER_AZURE=true", "token -n a --aws", "not both\n  --azure is set by CREDBROKER_AZURE\n"},
		{"CREDBROKER_IDENTITY=Kind/a", "token -n a --azure", "--identity is set by CREDBROKER_IDENTITY"},
		{"CREDBROKER_AZURE=true", "status", "--azure is set by CREDBROKER_AZURE"},
		{"CREDBROKER_NAMESPACE=a", "token --azure --aws", "not both\n."},
		{"CREDBROKER_AZURE=true", "docker-credential get", "CREDBROKER_NAMESPACE is required\n"},
		{"CREDBROKER_AZURE=true CREDBROKER_NAMESPACE=a", "docker-credential get", "CREDBROKER_BROKER is required"},
	} {
		stdout, stderr, code := testenv.Run(t, strings.Fields(c.variables), "sh", "-c", `echo a.azurecr.io | "$0" `+c.command, testenv.Binary(t))
		if code != 1 || !strings.Contains(stdout+stderr+".", c.want) {
			t.Errorf("%s %s left with code %d, want %q:\n%s%s", c.variables, c.command, code, c.want, stdout, stderr)
		}
	}
}
