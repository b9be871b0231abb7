// Package clients_test runs real, unmodified clients against real broker and proxy
// processes.
package clients_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// The Go SDKs read the environment and cache tokens for the whole process, so
// each use gets a process: this binary, with one of these as its first argument.
var goSDKs = map[string]func(context.Context) (string, error){
	"aws-sdk": func(ctx context.Context) (string, error) {
		cfg, err := config.LoadDefaultConfig(ctx)
		if err != nil {
			return "", err
		}
		identity, err := sts.NewFromConfig(cfg).GetCallerIdentity(ctx, nil)
		if err != nil {
			return "", err
		}
		return *identity.Arn, nil
	},
	"azure-sdk": func(ctx context.Context) (string, error) {
		if os.Getenv("IDENTITY_ENDPOINT") == "" || os.Getenv("IDENTITY_HEADER") == "" {
			return "", errors.New("without IDENTITY_ENDPOINT and IDENTITY_HEADER the SDK would leave loopback")
		}
		var options azidentity.ManagedIdentityCredentialOptions
		if len(os.Args) > 3 {
			options.ID = azidentity.ClientID(os.Args[3])
		}
		credential, err := azidentity.NewManagedIdentityCredential(&options)
		if err != nil {
			return "", err
		}
		token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: os.Args[2:3]})
		return token.Token, err
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || goSDKs[os.Args[1]] == nil {
		// These tests often wait, so a small machine can run more than one for each core.
		_ = flag.Set("test.parallel", fmt.Sprint(max(4, runtime.GOMAXPROCS(0))))
		kubetest.Main(m) // It exits.
	}
	out, err := goSDKs[os.Args[1]](context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(out)
}

// broker is a running broker, and the environment of a process that uses it.
type broker struct {
	*brokertest.OneTenant
	process *testenv.Process
	address string
	env     []string
}

func startBroker(t *testing.T) *broker {
	t.Helper()
	b := &broker{OneTenant: brokertest.NewOneTenant(t), address: testenv.FreeAddress(t)}
	b.serve(t)
	return b
}

func (b *broker) serve(t *testing.T) {
	t.Helper()
	b.process = b.Serve(t, b.address)
	b.env = append(b.ClientEnv(b.address), b.sdkEnv()...)
}

// sdkEnv sends every AWS call to the simulator.
func (b *broker) sdkEnv() []string {
	return []string{"AWS_ENDPOINT_URL=" + b.Endpoints.STSURL, "AWS_REGION=us-east-1", "AWS_DEFAULT_REGION=us-east-1"}
}

// output returns what a command printed, and fails the test if the command does.
func output(t *testing.T, env []string, command ...string) string {
	t.Helper()
	stdout, stderr, code := testenv.Run(t, env, testenv.Program(t, command[0]), command[1:]...)
	if code != 0 {
		t.Fatalf("%q left with code %d:\n%s%s", command, code, stdout, stderr)
	}
	return strings.TrimSpace(stdout)
}

// wantFailure runs a command that must fail, print nothing, and give a reason.
func wantFailure(t *testing.T, reason string, env []string, command ...string) {
	t.Helper()
	stdout, stderr, code := testenv.Run(t, env, testenv.Program(t, command[0]), command[1:]...)
	if code == 0 || stdout != "" || !strings.Contains(stderr, reason) {
		t.Errorf("%q left with code %d, want a failure with %q:\n%s%s", command, code, reason, stdout, stderr)
	}
}

// signers maps each AWS identity to the ARN that STS reports for its keys.
var signers = map[string]string{
	brokertest.StaticIdentity: brokertest.UserARN,
	brokertest.RoleIdentity:   ":assumed-role/deployer/",
}

var awsCLI = []string{"aws", "sts", "get-caller-identity", "--query", "Arn", "--output", "text"}
