// Package certs is the certs command, which issues certificates for mTLS.
package certs

import (
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/certdir"
)

// NewCommand returns the certs command.
func NewCommand() *cobra.Command {
	var request certdir.Request
	cmd := &cobra.Command{
		Use:   "certs",
		Short: "Make a CA and certificates, for those without cert-manager or SPIRE",
		Long: `Make certificates in a folder, signed by the CA there: ca.crt and ca.key, which
are made if both are absent and are never replaced.

Run it again to add a client or to renew a certificate. A running broker or client
picks up the new files by itself. Whoever holds ca.key can be any caller, so keep
it away from both. A .gitignore in the folder keeps the keys out of Git.`,
		Example: `  # pki/ca, pki/server and pki/client, each as .crt and .key.
  credbroker certs --dir pki --server localhost,127.0.0.1 \
    --client spiffe://cluster.local/ns/platform/sa/controller

  # One more caller, in pki/oncall.crt and pki/oncall.key.
  credbroker certs --dir pki --client oncall=spiffe://example.org/oncall --lifetime 12h`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.OutOrStdout(), request) },
	}
	cmd.Flags().StringVar(&request.Dir, "dir", "certs", "the `folder` to write to")
	cmd.Flags().StringSliceVar(&request.Servers, "server", nil, "the broker's DNS `names` and IP addresses, for server.crt")
	cmd.Flags().StringArrayVar(&request.Clients, "client", nil, "a caller's URI or DNS name, as `[FILE=]NAME`, for FILE.crt (default client.crt); may be repeated")
	cmd.Flags().DurationVar(&request.Lifetime, "lifetime", 90*24*time.Hour, "how long the certificates last")
	cmd.Flags().DurationVar(&request.CALifetime, "ca-lifetime", 5*365*24*time.Hour, "how long a new CA lasts")
	return cmd
}

func run(w io.Writer, request certdir.Request) error {
	if len(request.Servers)+len(request.Clients) == 0 {
		return errors.New("give --server, --client or both (see credbroker certs --help)")
	}
	pairs, err := request.Issue()
	if err != nil {
		return err
	}
	written := output.Table{{"CERTIFICATE", "KEY", "EXPIRES", "FOR"}}
	for _, pair := range pairs {
		written.Add(pair.CertFile, pair.KeyFile, pair.Certificate.NotAfter.Format(time.RFC3339), pair.Purpose)
	}
	_, err = io.WriteString(w, written.String())
	return err
}
