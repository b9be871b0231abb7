// Package inject is the inject command, which adds the proxy to the pods in a file.
package inject

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/internal/inject"
)

// NewCommand returns the inject command.
func NewCommand() *cobra.Command {
	var (
		filename, caFile, service string
		options                   inject.Options
	)
	cmd := &cobra.Command{
		Use:   "inject",
		Short: "Add the proxy to each pod in a file that has the label",
		Long: `Print a file of manifests, with the proxy as a sidecar in each pod and pod template
that has the label credbroker.dev/inject. The chart's injection.enabled does the
same in a cluster that has the API MutatingAdmissionPolicy.`,
		Example: `  credbroker inject --filename app.yaml --image "$REPOSITORY:0.1.0" --ca ca.crt | kubectl apply --filename -`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if filename == "" || options.Image == "" || caFile == "" {
				return errors.New("--filename, --image and --ca are required")
			}
			options.Service, options.Namespace, _ = strings.Cut(service, ".")
			if options.Service == "" || options.Namespace == "" || strings.ContainsAny(options.Namespace, ".:") {
				return fmt.Errorf("--service %q is not NAME.NAMESPACE", service)
			}
			if options.CA, err = os.ReadFile(caFile); err != nil {
				return fmt.Errorf("--ca: %w", err)
			}
			file, err := read(filename, cmd.InOrStdin())
			if err != nil {
				return fmt.Errorf("--filename: %w", err)
			}
			if file, err = inject.Manifests(file, options); err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(file)
			return err
		},
	}
	cmd.Flags().StringVarP(&filename, "filename", "f", "", "the `file` of manifests, or - for standard input")
	cmd.Flags().StringVar(&options.Image, "image", "", "credbroker's `image`")
	cmd.Flags().StringVar(&caFile, "ca", "", "`file` with the broker's CA")
	cmd.Flags().StringVar(&service, "service", "credbroker.credbroker-system", "the broker's Service, as `NAME.NAMESPACE`")
	cmd.Flags().StringVar(&options.Audience, "enroll-audience", "credbroker-enroll", "the `audience` of the broker's enrollment")
	return cmd
}

func read(filename string, stdin io.Reader) ([]byte, error) {
	if filename == "-" {
		return io.ReadAll(stdin)
	}
	return os.ReadFile(filename)
}
