package call

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
)

// NewWhoAmICommand returns the whoami command.
func NewWhoAmICommand() *cobra.Command {
	var flags callFlags
	cmd := &cobra.Command{
		Use:   "whoami",
		Short: "Show the caller's name and the grants that name it",
		Example: `  credbroker whoami --broker localhost:8443 --ca ca.crt --cert client.crt --key client.key
  credbroker whoami --broker unix:///run/credbroker/broker.sock -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.call(cmd.Context(), func(ctx context.Context, broker *client.Client) error {
				reply, err := broker.WhoAmI(ctx)
				if err != nil {
					return err
				}
				return flags.output.Print(cmd.OutOrStdout(), reply, whoAmIText(reply))
			})
		},
	}
	flags.bind(cmd.Flags())
	return cmd
}

func whoAmIText(reply *brokerv1.WhoAmIResponse) string {
	var t output.Table
	t.Field("Caller", reply.GetCaller())
	if reply.GetEnrolled() {
		t.Field("Enrolled", "yes, so only grants with allowEnrollment count")
	}
	if expires := reply.GetCertificateExpiresAt(); expires != nil {
		t.Field("Certificate expires", timeAndRemaining(expires.AsTime()))
	}
	t.Field("Grants", cmp.Or(strings.Join(reply.GetGrants(), ", "), "none: add this name to a CallerGrant's spec.callers"))
	return t.String()
}
