package call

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
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/pin"
)

const (
	formatCredentialProcess = "credential-process"
	formatEnv               = "env"
	formatExecCredential    = "exec-credential"
)

// NewTokenCommand returns the token command.
func NewTokenCommand() *cobra.Command {
	var (
		flags       callFlags
		targetFlags cliflags.Target
		tokenFlags  cliflags.TokenOptions
		watch       bool
	)
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a target's token",
		Long: `Print a target's token. The output is secret: to check a credential without seeing
it, use config or explain.`,
		Example: `  # With CREDBROKER_BROKER, CREDBROKER_CA, CREDBROKER_CERT and CREDBROKER_KEY set:
  credbroker token --namespace team-a --azure
  credbroker token --namespace team-a --azure -o json | jq -r .token.azure.access_token

  # AWS keys for this shell. After a failure, eval unsets the old ones and fails too.
  eval "$(credbroker token -n team-a --aws --identity AWSClusterRoleIdentity/prod -o env)"

  # In a profile of ~/.aws/config:
  credential_process = credbroker token -n team-a --aws --identity AWSClusterRoleIdentity/prod -o credential-process

  # A login in place of the token. The second is for a kubeconfig.
  credbroker token -n team-a --azure --registry example.azurecr.io
  credbroker token -n team-a --aws --identity AWSClusterRoleIdentity/prod --cluster prod -o exec-credential`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := targetFlags.Target()
			if err != nil {
				return err
			}
			if err := checkFormat(flags.output.Format, target, tokenFlags.Options().GetLogin(), watch); err != nil {
				return err
			}
			return flags.call(cmd.Context(), func(ctx context.Context, broker *client.Client) error {
				token, err := broker.Token(ctx, target, tokenFlags.Options())
				if err != nil {
					return err
				}
				if err := printToken(cmd.OutOrStdout(), flags.output, token); err != nil || !watch {
					return err
				}
				// --timeout was for the first token only.
				return printChanges(cmd.OutOrStdout(), flags.output, token, broker.Watch(cmd.Context(), target, tokenFlags.Options()))
			})
		},
	}
	flags.bind(cmd.Flags(), formatEnv, formatCredentialProcess, formatExecCredential)
	targetFlags.Bind(cmd.Flags())
	tokenFlags.Bind(cmd.Flags())
	cmd.Flags().BoolVar(&watch, "watch", false, "keep running, and print the token again whenever it changes")
	return cmd
}

func checkFormat(format string, target *brokerv1.Target, login *brokerv1.LoginOptions, watch bool) error {
	switch {
	case format == formatCredentialProcess && (target.GetAws() == nil || watch):
		return errors.New("-o credential-process needs --aws, and cannot go with --watch")
	case format == formatExecCredential && (login.GetCluster() == "" || watch):
		return errors.New("-o exec-credential needs --cluster, and cannot go with --watch")
	case (format == formatCredentialProcess || format == formatEnv) && login != nil:
		return fmt.Errorf("-o %s is for a cloud's token: for a login, use -o json", format)
	}
	return nil
}

// printChanges prints each token that differs from the last, if only in its
// source, until a refusal or an interrupt.
func printChanges(w io.Writer, out output.Flag, last *client.Token, tokens iter.Seq2[*client.Token, error]) error {
	for token, err := range tokens {
		if errors.Is(err, context.Canceled) {
			break
		}
		if err != nil {
			return err
		}
		// The watch knows nothing of the token that came before it.
		if err := pin.Check(last.Identity, token.Identity); err != nil {
			return &client.Error{Reason: brokerv1.ReasonIdentityChanged, Message: err.Error()}
		}
		if token.Fingerprint == last.Fingerprint && proto.Equal(token.Identity, last.Identity) {
			continue
		}
		last = token
		fmt.Fprintln(w)
		if err := printToken(w, out, token); err != nil {
			return err
		}
	}
	return nil
}

func printToken(w io.Writer, out output.Flag, token *client.Token) error {
	switch out.Format {
	case formatCredentialProcess:
		return output.PrintJSON(w, credentialProcess(token))
	case formatExecCredential:
		return printExecCredential(w, token)
	case formatEnv:
		return output.PrintExports(w, tokenVariables(token.Reveal()))
	default:
		return out.Print(w, &brokerv1.GetTokenResponse{Token: token.Reveal()}, tokenText(token))
	}
}

func tokenText(token *client.Token) string {
	t, secret := identityTable(token.Identity), token.Reveal()
	t.Field("Fingerprint", token.Fingerprint)
	if !token.ExpiresAt.IsZero() {
		t.Field("Expires", timeAndRemaining(token.ExpiresAt))
	}
	t.Field("Access token", secret.GetAzure().GetAccessToken())
	t.Field("Access key ID", secret.GetAws().GetAccessKeyId())
	t.Field("Secret access key", secret.GetAws().GetSecretAccessKey())
	t.Field("Session token", secret.GetAws().GetSessionToken())
	t.Field("User name", secret.GetLogin().GetUsername())
	t.Field("Password", secret.GetLogin().GetPassword())
	return t.String()
}

func timeAndRemaining(t time.Time) string {
	return fmt.Sprintf("%s (in %v)", t.Format(time.RFC3339), time.Until(t).Round(time.Second))
}
