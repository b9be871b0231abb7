package call

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/text"
)

// NewExplainCommand returns the explain command.
func NewExplainCommand() *cobra.Command {
	var (
		flags       callFlags
		targetFlags cliflags.Target
		tokenFlags  cliflags.TokenOptions
		asCaller    string
	)
	cmd := &cobra.Command{
		Use:   "explain",
		Short: "Show which identity a target gets, or why it gets none",
		Long: `Show each check that the broker would make for a token, and the result. It prints
no secret, and exits with 1 if the request would be refused.

--output trust prints the JSON that the cloud must be given: IAM's trust policy for
each role of a chain, or Entra's federated credential. Only this may call a cloud.`,
		Example: `  # With CREDBROKER_BROKER, CREDBROKER_CA, CREDBROKER_CERT and CREDBROKER_KEY set:
  credbroker explain --namespace team-a --azure --credential-from payments
  credbroker explain --namespace team-a --aws --identity AWSClusterRoleIdentity/prod

  # What would a controller get? This needs an explainOnly grant.
  credbroker explain -n team-a --azure --as-caller spiffe://cluster.local/ns/platform/sa/controller`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := targetFlags.Target()
			if err != nil {
				return err
			}
			return flags.call(cmd.Context(), func(ctx context.Context, broker *client.Client) error {
				reply, err := broker.Explain(ctx, &brokerv1.ExplainRequest{
					Target: target, Options: tokenFlags.Options(), AsCaller: asCaller, IncludeTrust: flags.output.Format == formatTrust,
				})
				switch {
				case err != nil:
					return err
				case flags.output.Format == formatTrust:
					err = printTrust(cmd.OutOrStdout(), cmd.ErrOrStderr(), reply)
				default:
					err = flags.output.Print(cmd.OutOrStdout(), reply, explanationText(reply))
				}
				if err == nil && reply.GetIdentity() == nil {
					return output.ErrReported
				}
				return err
			})
		},
	}
	flags.bind(cmd.Flags(), formatTrust)
	targetFlags.Bind(cmd.Flags())
	tokenFlags.Bind(cmd.Flags())
	cmd.Flags().StringVar(&asCaller, "as-caller", "", "explain what the caller of this `name` would get")
	return cmd
}

// Only what needs attention is in capitals.
var outcomeMarks = map[brokerv1.Outcome]string{
	brokerv1.Outcome_OUTCOME_PASSED:  "ok",
	brokerv1.Outcome_OUTCOME_SKIPPED: "skip",
	brokerv1.Outcome_OUTCOME_WARNING: "WARN",
	brokerv1.Outcome_OUTCOME_FAILED:  "FAIL",
}

// explanationText puts the verdict first, and then the steps that led to it.
func explanationText(reply *brokerv1.ExplainResponse) string {
	refusal := reply.GetRefusal()
	sections := []string{"REFUSED: " + text.Printable(refusal.GetReason()) + "\n" + text.Printable(refusal.GetMessage()) + "\n"}
	if identity := reply.GetIdentity(); identity != nil {
		sections[0] = "ALLOWED\n" + identityTable(identity).String()
	}

	var steps output.Table
	for _, step := range reply.GetSteps() {
		detail := step.GetDetail()
		if detail == refusal.GetMessage() && detail != "" {
			detail = "see above"
		}
		steps.Add("", cmp.Or(outcomeMarks[step.GetOutcome()], "?"), step.GetCheck(), step.GetObject(), detail)
	}
	if len(steps) > 0 {
		sections = append(sections, steps.String())
	}

	if federation := reply.GetFederation(); federation != nil {
		var trust output.Table
		trust.Add("", "Issuer:", cmp.Or(federation.GetIssuer(), "the cluster's service account issuer"))
		trust.Add("", "Subject:", federation.GetSubject())
		trust.Add("", "Audience:", strings.Join(federation.GetAudiences(), ","))
		sections = append(sections, "The cloud must trust:\n"+trust.String())
	}
	return strings.Join(sections, "\n")
}

const formatTrust = "trust"

// printTrust writes only JSON documents to stdout, and what each is for to stderr.
func printTrust(stdout, stderr io.Writer, reply *brokerv1.ExplainResponse) error {
	if reply.GetIdentity() == nil {
		_, err := io.WriteString(stderr, explanationText(reply))
		return err
	}
	if len(reply.GetTrust()) == 0 {
		return fmt.Errorf("%s is neither a role nor federated, so there is nothing for the cloud to trust", text.Printable(reply.GetIdentity().GetSource()))
	}
	for _, trust := range reply.GetTrust() {
		fmt.Fprintf(stderr, "For %s, of %s:\n", text.Printable(trust.GetCloudIdentity()), text.Printable(trust.GetSource()))
		var document any
		if err := json.Unmarshal([]byte(trust.GetDocument()), &document); err != nil {
			return err
		}
		if err := output.PrintJSON(stdout, document); err != nil {
			return err
		}
	}
	return nil
}
