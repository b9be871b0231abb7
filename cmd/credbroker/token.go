package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/lease"
)

const (
	formatCredentialProcess = "credential-process"
	formatEnv               = "env"
)

func newTokenCommand() *cobra.Command {
	var (
		flags   callFlags
		subject targetFlags
		shape   optionFlags
		watch   bool
	)
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a target's token",
		Long: `Print a target's token. The output is secret: to check a credential without seeing
it, use config or explain.`,
		Example: `  # With CREDBROKER_BROKER, CREDBROKER_CA, CREDBROKER_CERT and CREDBROKER_KEY set:
  credbroker token --namespace team-a --azure
  credbroker token --namespace team-a --azure -o json | jq -r .token.azure.access_token

  # AWS keys for this shell.
  keys=$(credbroker token -n team-a --aws --identity AWSClusterRoleIdentity/prod -o env) && eval "$keys"

  # In a profile of ~/.aws/config:
  credential_process = credbroker token -n team-a --aws --identity AWSClusterRoleIdentity/prod -o credential-process`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := subject.target()
			if err != nil {
				return err
			}
			if flags.output.format == formatCredentialProcess && (target.GetAws() == nil || watch) {
				return errors.New("-o credential-process needs --aws, and cannot go with --watch")
			}
			return flags.call(cmd.Context(), func(ctx context.Context, broker *client.Client) error {
				token, err := broker.Token(ctx, target, shape.options())
				if err != nil {
					return err
				}
				if err := printToken(cmd.OutOrStdout(), flags.output, token); err != nil || !watch {
					return err
				}
				// --timeout was for the first token only.
				return printChanges(cmd.OutOrStdout(), flags.output, token, broker.Watch(cmd.Context(), target, shape.options()))
			})
		},
	}
	flags.bind(cmd.Flags(), formatEnv, formatCredentialProcess)
	subject.bind(cmd.Flags())
	shape.bind(cmd.Flags())
	cmd.Flags().BoolVar(&watch, "watch", false, "keep running, and print the token again whenever it changes")
	return cmd
}

// printChanges prints each token that differs from the last, if only in its
// subscription or source, until a refusal or an interrupt.
func printChanges(w io.Writer, output outputFlag, last *client.Token, tokens iter.Seq2[*client.Token, error]) error {
	for token, err := range tokens {
		if errors.Is(err, context.Canceled) {
			break
		}
		if err != nil {
			return err
		}
		if token.Fingerprint == last.Fingerprint && proto.Equal(token.Identity, last.Identity) {
			continue
		}
		last = token
		fmt.Fprintln(w)
		if err := printToken(w, output, token); err != nil {
			return err
		}
	}
	return nil
}

func printToken(w io.Writer, output outputFlag, token *client.Token) error {
	switch output.format {
	case formatCredentialProcess:
		return printJSON(w, credentialProcess(token))
	case formatEnv:
		return printExports(w, tokenVariables(token))
	default:
		return output.print(w, &brokerv1.GetTokenResponse{Token: token.Reveal()}, tokenText(token))
	}
}

func tokenText(token *client.Token) string {
	t, secret := identityTable(token.Identity), token.Reveal()
	t.field("Fingerprint", token.Fingerprint)
	if !token.ExpiresAt.IsZero() {
		t.field("Expires", fmt.Sprintf("%s (in %v)", token.ExpiresAt.Format(time.RFC3339), time.Until(token.ExpiresAt).Round(time.Second)))
	}
	t.field("Access token", secret.GetAzure().GetAccessToken())
	t.field("Access key ID", secret.GetAws().GetAccessKeyId())
	t.field("Secret access key", secret.GetAws().GetSecretAccessKey())
	t.field("Session token", secret.GetAws().GetSessionToken())
	return t.String()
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

func tokenVariables(token *client.Token) []variable {
	secret := token.Reveal()
	if azure := secret.GetAzure(); azure != nil {
		return []variable{
			{"AZURE_ACCESS_TOKEN", azure.GetAccessToken()},
			{"AZURE_SUBSCRIPTION_ID", token.Identity.GetSubscriptionId()},
			{"AZURE_TENANT_ID", token.Identity.GetTenantId()},
			{"AZURE_CLIENT_ID", token.Identity.GetClientId()},
		}
	}
	var expiration string
	if !token.ExpiresAt.IsZero() {
		expiration = token.ExpiresAt.Format(time.RFC3339)
	}
	return []variable{
		{"AWS_ACCESS_KEY_ID", secret.GetAws().GetAccessKeyId()},
		{"AWS_SECRET_ACCESS_KEY", secret.GetAws().GetSecretAccessKey()},
		{"AWS_SESSION_TOKEN", secret.GetAws().GetSessionToken()},
		{"AWS_CREDENTIAL_EXPIRATION", expiration},
	}
}
