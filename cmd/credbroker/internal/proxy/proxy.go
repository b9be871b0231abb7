// Package proxy is the proxy command, which serves tokens to unmodified cloud SDKs.
package proxy

import (
	"errors"
	"fmt"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/internal/proxy"
)

// NewCommand returns the proxy command.
func NewCommand() *cobra.Command {
	var (
		connection                         cliflags.Client
		targetFlags                        cliflags.Target
		logging                            cliflags.Log
		address, opsAddress, authTokenFile string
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
  export IDENTITY_HEADER="$(cat /run/credbroker/token)"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			azure, aws, err := targetFlags.Targets()
			if err != nil {
				return err
			}
			if authTokenFile == "" {
				return errors.New("--auth-token-file is required: the proxy creates the file if there is none")
			}
			log := logging.Logger(cmd.ErrOrStderr())
			broker, err := connection.Connect(log)
			if err != nil {
				return err
			}
			defer broker.Close()
			p, err := proxy.Listen(broker, address, authTokenFile, proxy.Options{Azure: azure, AWS: aws, Logger: log})
			if err != nil {
				return err
			}
			if opsAddress != "" {
				stop, err := serveProbes(opsAddress, p.Ready, log)
				if err != nil {
					return fmt.Errorf("--ops-listen: %w", err)
				}
				defer stop()
			}
			log.Info("proxy listening", "address", p.Addr().String())
			return p.Serve(cmd.Context())
		},
	}
	connection.Bind(cmd.Flags())
	targetFlags.Bind(cmd.Flags())
	logging.Bind(cmd.Flags())
	cmd.Flags().StringVar(&address, "http-listen", "127.0.0.1:8181", "the loopback `HOST:PORT` to serve on")
	cmd.Flags().StringVar(&opsAddress, "ops-listen", "", "serve /healthz and /readyz, and no token, on this `HOST:PORT`")
	cmd.Flags().StringVar(&authTokenFile, "auth-token-file", "", "`file` with the value that SDKs must present; created if absent")
	return cmd
}
