package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

func newConfigCommand() *cobra.Command {
	var (
		flags   callFlags
		subject targetFlags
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
			target, err := subject.target()
			if err != nil {
				return err
			}
			return flags.call(cmd.Context(), func(ctx context.Context, broker *client.Client) error {
				reply, err := broker.ClientConfig(ctx, target)
				if err != nil {
					return err
				}
				return flags.output.print(cmd.OutOrStdout(), reply, configText(reply))
			})
		},
	}
	flags.bind(cmd.Flags())
	subject.bind(cmd.Flags())
	return cmd
}

func configText(config *brokerv1.GetClientConfigResponse) string {
	t := identityTable(config.GetIdentity())
	t.field("Cloud", config.GetAzure().GetCloud())
	t.field("Authority", config.GetAzure().GetAuthorityHost())
	t.field("ARM endpoint", config.GetAzure().GetArmEndpoint())
	t.field("ARM audience", config.GetAzure().GetArmAudience())
	t.field("Additional tenants", strings.Join(config.GetAzure().GetAdditionalTenants(), ", "))
	t.field("Partition", config.GetAws().GetPartition())
	t.field("Region", config.GetAws().GetRegion())
	return t.String()
}

func identityTable(identity *brokerv1.Identity) *table {
	t := &table{}
	t.field("Source", identity.GetSource())
	t.field("Level", words(identity.GetLevel()))
	t.field("Method", words(identity.GetMethod()))
	t.field("Subscription", identity.GetSubscriptionId())
	t.field("Tenant", identity.GetTenantId())
	t.field("Client", identity.GetClientId())
	t.field("Account", identity.GetAccountId())
	t.field("ARN", identity.GetArn())
	return t
}
