// Package proxy is the proxy command, which serves tokens to unmodified cloud SDKs.
package proxy

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/internal/proxy"
)

// NewCommand returns the proxy command.
func NewCommand() *cobra.Command {
	var (
		connection  cliflags.Client
		targetFlags cliflags.Target
		logging     cliflags.Log
		options     proxy.Options
	)
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Serve a target's tokens on loopback to unmodified cloud SDKs",
		Long: `Hold the client certificate, watch one target for each cloud, and serve their
tokens as AWS container credentials at /aws and as an Azure App Service identity
at /azure. Give --azure, --aws or both.`,
		Example: `  # With CREDBROKER_BROKER, CREDBROKER_CA, CREDBROKER_CERT and CREDBROKER_KEY set:
  credbroker proxy --auth-token-file /run/credbroker/token --namespace team-a \
    --azure --aws --identity AWSClusterRoleIdentity/prod

  # For an AWS SDK:
  export AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:8181/aws
  export AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=/run/credbroker/token

  # For an Azure SDK's managed identity credential:
  export IDENTITY_ENDPOINT=http://127.0.0.1:8181/azure
  export IDENTITY_HEADER="$(cat /run/credbroker/token)"

  # For the azurerm provider of Terraform or OpenTofu:
  export ARM_USE_MSI=true ARM_MSI_ENDPOINT="http://127.0.0.1:8181/azure/$(cat /run/credbroker/token)"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Azure, options.AWS, err = targetFlags.Targets(); err != nil {
				return err
			}
			if options.AuthTokenFile == "" {
				return errors.New("--auth-token-file is required: the proxy creates the file if there is none")
			}
			log := logging.Logger(cmd.ErrOrStderr())
			broker, err := connection.Connect(log)
			if err != nil {
				return err
			}
			defer broker.Close()
			return proxy.Run(cmd.Context(), broker, options, log)
		},
	}
	connection.Bind(cmd.Flags())
	targetFlags.Bind(cmd.Flags())
	logging.Bind(cmd.Flags())
	cmd.Flags().StringVar(&options.Address, "http-listen", "127.0.0.1:8181", "the loopback `HOST:PORT` to serve on")
	cmd.Flags().StringVar(&options.OpsAddress, "ops-listen", "", "serve /healthz and /readyz, and no token, on this `HOST:PORT`")
	cmd.Flags().StringVar(&options.AuthTokenFile, "auth-token-file", "", "`file` with the value that SDKs must present; created if absent")
	return cmd
}
