package call

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/lease"
)

func tokenVariables(token *brokerv1.Token) []output.Variable {
	switch token.GetCloud().(type) {
	case *brokerv1.Token_Azure:
		return azureVariables(token)
	case *brokerv1.Token_Aws:
		return awsVariables(token)
	}
	return nil
}

func azureVariables(token *brokerv1.Token) []output.Variable {
	return []output.Variable{
		{Name: "AZURE_ACCESS_TOKEN", Value: token.GetAzure().GetAccessToken()},
		{Name: "AZURE_SUBSCRIPTION_ID", Value: token.GetIdentity().GetSubscriptionId()},
		{Name: "AZURE_TENANT_ID", Value: token.GetIdentity().GetTenantId()},
		{Name: "AZURE_CLIENT_ID", Value: token.GetIdentity().GetClientId()},
	}
}

func awsVariables(token *brokerv1.Token) []output.Variable {
	var expiration string
	if expires := token.GetExpiresAt(); expires != nil {
		expiration = expires.AsTime().Format(time.RFC3339)
	}
	return []output.Variable{
		{Name: "AWS_ACCESS_KEY_ID", Value: token.GetAws().GetAccessKeyId()},
		{Name: "AWS_SECRET_ACCESS_KEY", Value: token.GetAws().GetSecretAccessKey()},
		{Name: "AWS_SESSION_TOKEN", Value: token.GetAws().GetSessionToken()},
		{Name: "AWS_CREDENTIAL_EXPIRATION", Value: expiration},
	}
}

// PrintTokenFailure is for a token command that has failed. If args ask for -o env, it prints shell
// commands that unset the old credentials and fail, since eval does not see the exit code.
//
// It reads args itself, because the failure may be a flag that stopped the command from reading them.
func PrintTokenFailure(w io.Writer, args []string) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	format := flags.StringP("output", "o", os.Getenv("CREDBROKER_OUTPUT"), "")
	azure, aws := flags.Bool("azure", false, ""), flags.Bool("aws", false, "")
	// -nprod would be read as several flags, -o among them. If -n were declared, a bare one would take -o as its value.
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-n") })
	_ = flags.Parse(args) // The command has reported what is wrong with them.
	if *format != formatEnv {
		return
	}
	var empty []output.Variable
	if *azure || !*aws {
		empty = append(empty, azureVariables(nil)...)
	}
	if *aws || !*azure {
		empty = append(empty, awsVariables(nil)...)
	}
	_ = output.PrintExports(w, empty) // The exit code is 1 already.
	fmt.Fprintln(w, "false")
}

// credentialProcess returns what the AWS SDKs expect from a credential_process.
func credentialProcess(token *client.Token) any {
	keys := token.Reveal().GetAws()
	return struct {
		Version         int
		AccessKeyID     string `json:"AccessKeyId"`
		SecretAccessKey string
		SessionToken    string `json:",omitempty"`
		AccountID       string `json:"AccountId,omitempty"`
		Expiration      time.Time
	}{1, keys.GetAccessKeyId(), keys.GetSecretAccessKey(), keys.GetSessionToken(), token.Identity.GetAccountId(), lease.AWS(token.ExpiresAt)}
}

// printExecCredential answers in the version that the program asks for, since v1beta1 has the same
// fields. The expiry is the time to ask again, so that a revocation reaches a program that keeps running.
func printExecCredential(w io.Writer, token *client.Token) error {
	var asked metav1.TypeMeta
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv("KUBERNETES_EXEC_INFO"), "{}")), &asked); err != nil {
		return fmt.Errorf("KUBERNETES_EXEC_INFO: %w", err)
	}
	return output.PrintJSON(w, clientauth.ExecCredential{
		TypeMeta: metav1.TypeMeta{Kind: "ExecCredential", APIVersion: cmp.Or(asked.APIVersion, clientauth.SchemeGroupVersion.String())},
		Status:   &clientauth.ExecCredentialStatus{Token: token.Reveal().GetLogin().GetPassword(), ExpirationTimestamp: &metav1.Time{Time: token.RefreshAt}},
	})
}
