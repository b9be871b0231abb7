package call

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/resolver/plan"
)

// DockerCredential is the command's name. Docker runs it as the program docker-credential-credbroker.
const DockerCredential = "docker-credential"

// errNoLogin has the exact words after which Docker and crane go on without a login.
var errNoLogin = errors.New("credentials not found in native keychain")

// NewDockerCredentialCommand returns the docker-credential command. Its caller must print any error
// on stdout, where Docker reads it.
func NewDockerCredentialCommand() *cobra.Command {
	var (
		flags       callFlags
		targetFlags cliflags.Target
	)
	cmd := &cobra.Command{
		Use:   DockerCredential + " get",
		Short: "Give Docker, crane or Helm a registry's login",
		Long: `Read a registry's host from standard input, and print its login as a Docker credential
helper does. The program does the same under the name docker-credential-credbroker.

Docker passes no flags, so set the target in CREDBROKER_ variables. With both
CREDBROKER_AZURE and CREDBROKER_AWS, the host chooses the cloud.`,
		Example: `  ln -s "$(command -v credbroker)" /usr/local/bin/docker-credential-credbroker
  # Add to ~/.docker/config.json:  "credHelpers": {"example.azurecr.io": "credbroker"}
  CREDBROKER_NAMESPACE=team-a CREDBROKER_AZURE=true crane ls example.azurecr.io/app`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "list" { // Nothing is stored.
				return output.PrintJSON(cmd.OutOrStdout(), struct{}{})
			} else if args[0] != "get" {
				return errors.New("credbroker stores no logins, so it has only get and list: there is no need to log in or out")
			}
			input, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), 4<<10))
			if err != nil {
				return err
			}
			serverURL := strings.TrimSpace(string(input))
			host, _, _ := strings.Cut(strings.TrimPrefix(serverURL, "https://"), "/")
			target, err := targetOfRegistry(host, &targetFlags)
			if err != nil {
				return err
			}
			return flags.call(cmd.Context(), func(ctx context.Context, broker *client.Client) error {
				token, err := broker.Token(ctx, target, client.RegistryLogin(host))
				if err != nil {
					return err
				}
				login := token.Reveal().GetLogin()
				return output.PrintJSON(cmd.OutOrStdout(), struct{ ServerURL, Username, Secret string }{serverURL, login.GetUsername(), login.GetPassword()})
			})
		},
	}
	flags.bindConnection(cmd.Flags())
	targetFlags.Bind(cmd.Flags())
	return cmd
}

func targetOfRegistry(host string, flags *cliflags.Target) (*brokerv1.Target, error) {
	registry, err := plan.LoginName{Service: plan.Registry, Name: host}.Parse()
	if err != nil {
		return nil, errNoLogin
	}
	azure, aws, err := flags.Targets()
	if err != nil {
		return nil, err
	}
	if target := map[plan.Cloud]*brokerv1.Target{plan.CloudAzure: azure, plan.CloudAWS: aws}[registry.Cloud]; target != nil {
		return target, nil
	}
	return nil, fmt.Errorf("%s needs CREDBROKER_%s=true", host, strings.ToUpper(string(registry.Cloud)))
}
