// Credbroker hands Azure and AWS tokens to Kubernetes controllers over mTLS.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/call"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/certs"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/check"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/dev"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/enroll"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/inject"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/keyvault"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/logging"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/proxy"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/serve"
)

// version is set by the linker in release builds.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	root := newRootCommand()
	if strings.HasPrefix(filepath.Base(os.Args[0]), call.DockerCredential+"-") {
		root.SetArgs(append([]string{call.DockerCredential}, os.Args[1:]...))
	}
	if cmd, err := root.ExecuteContextC(ctx); err != nil {
		switch cmd.Name() {
		case "token":
			call.PrintTokenFailure(os.Stdout, os.Args[1:])
		case call.DockerCredential:
			fmt.Println(cliflags.AsVariables(cmd.Flags(), err.Error()))
			os.Exit(1)
		}
		if !errors.Is(err, output.ErrReported) {
			logging.PrintLast(os.Stderr, "credbroker:", cliflags.NameVariables(cmd.Flags(), err.Error()))
		}
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "credbroker",
		Short: "Hand Azure and AWS tokens to Kubernetes controllers over mTLS",
		Long: `credbroker decides which cloud identity a Kubernetes object may use, fetches its
token once, and hands it to reconcilers over mTLS.

Every flag has an environment variable: --tls-cert is CREDBROKER_TLS_CERT.`,
		Example: `  # Try it, with no cloud account and no cluster.
  credbroker dev`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return cliflags.ApplyEnvironment(cmd.Flags())
		},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	root.AddCommand(
		dev.NewCommand(), serve.NewCommand(), proxy.NewCommand(), enroll.NewCommand(), keyvault.NewCommand(),
		call.NewTokenCommand(), call.NewConfigCommand(), call.NewExplainCommand(), call.NewWhoAmICommand(), call.NewStatusCommand(),
		call.NewDockerCredentialCommand(), check.NewCommand(), inject.NewCommand(), certs.NewCommand(),
	)
	return root
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
