package call

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
)

// NewConfigCommand returns the config command.
func NewConfigCommand() *cobra.Command {
	var (
		flags       callFlags
		targetFlags cliflags.Target
	)
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Check that a target's credential works, and show its cloud settings",
		Long: `Show the identity that a target resolves to, and what an SDK client needs besides
a token. It succeeds only if the cloud accepts the credential, and prints no secret.`,
		Example: `  # With CREDBROKER_BROKER, CREDBROKER_CA, CREDBROKER_CERT and CREDBROKER_KEY set:
  credbroker config --namespace team-a --azure
  credbroker config --namespace team-a --aws --identity AWSClusterRoleIdentity/prod -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := targetFlags.Target()
			if err != nil {
				return err
			}
			return flags.call(cmd.Context(), func(ctx context.Context, broker *client.Client) error {
				reply, err := broker.ClientConfig(ctx, target)
				if err != nil {
					return err
				}
				return flags.output.Print(cmd.OutOrStdout(), reply, configText(reply))
			})
		},
	}
	flags.bind(cmd.Flags())
	targetFlags.Bind(cmd.Flags())
	return cmd
}

func configText(config *brokerv1.GetClientConfigResponse) string {
	t := identityTable(config.GetIdentity())
	t.Field("Cloud", config.GetAzure().GetCloud())
	t.Field("Authority", config.GetAzure().GetAuthorityHost())
	t.Field("ARM endpoint", config.GetAzure().GetArmEndpoint())
	t.Field("ARM audience", config.GetAzure().GetArmAudience())
	t.Field("Additional tenants", strings.Join(config.GetAzure().GetAdditionalTenants(), ", "))
	t.Field("Partition", config.GetAws().GetPartition())
	t.Field("Region", config.GetAws().GetRegion())
	return t.String()
}

func identityTable(identity *brokerv1.Identity) *output.Table {
	t := &output.Table{}
	t.Field("Source", identity.GetSource())
	t.Field("Level", output.Words(identity.GetLevel()))
	t.Field("Method", output.Words(identity.GetMethod()))
	t.Field("Subscription", identity.GetSubscriptionId())
	t.Field("Tenant", identity.GetTenantId())
	t.Field("Client", identity.GetClientId())
	t.Field("Account", identity.GetAccountId())
	t.Field("ARN", identity.GetArn())
	return t
}
