// Package certs is the certs command, which issues certificates for mTLS.
package certs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	certutil "k8s.io/client-go/util/cert"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/text"
)

var baseNamePattern = regexp.MustCompile(`^\w[\w.-]*$`)

type certsFlags struct {
	dir                  string
	servers, clients     []string
	lifetime, caLifetime time.Duration
}

// NewCommand returns the certs command.
func NewCommand() *cobra.Command {
	var flags certsFlags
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
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd.OutOrStdout()) },
	}
	cmd.Flags().StringVar(&flags.dir, "dir", "certs", "the `folder` to write to")
	cmd.Flags().StringSliceVar(&flags.servers, "server", nil, "the broker's DNS `names` and IP addresses, for server.crt")
	cmd.Flags().StringArrayVar(&flags.clients, "client", nil, "a caller's URI or DNS name, as `[FILE=]NAME`, for FILE.crt (default client.crt); may be repeated")
	cmd.Flags().DurationVar(&flags.lifetime, "lifetime", 90*24*time.Hour, "how long the certificates last")
	cmd.Flags().DurationVar(&flags.caLifetime, "ca-lifetime", 5*365*24*time.Hour, "how long a new CA lasts")
	return cmd
}

// issued is a key pair that is yet to be written.
type issued struct {
	*mtls.KeyPair
	baseName, purpose string
}

// run issues everything before it writes anything.
func (f *certsFlags) run(w io.Writer) error {
	if len(f.servers)+len(f.clients) == 0 {
		return errors.New("give --server, --client or both (see credbroker certs --help)")
	}
	ca, pairs, err := f.loadOrCreateCA()
	if err != nil {
		return err
	}
	if len(f.servers) > 0 {
		pair, err := ca.IssueServer(f.lifetime, f.servers...)
		if err != nil {
			return fmt.Errorf("--server: %w", err)
		}
		pairs = append(pairs, issued{pair, "server", strings.Join(f.servers, ", ")})
	}
	taken := map[string]bool{"ca": true, "server": true}
	for _, spec := range f.clients {
		pair, err := f.issueClient(ca, spec)
		if err != nil {
			return fmt.Errorf("--client %q: %w", spec, err)
		}
		baseName := strings.ToLower(pair.baseName) // Some file systems ignore case.
		if taken[baseName] {
			return fmt.Errorf("--client %q: %s.crt is taken: choose another file with FILE=NAME", spec, pair.baseName)
		}
		taken[baseName], pairs = true, append(pairs, pair)
	}

	if err := os.MkdirAll(f.dir, 0o755); err != nil {
		return err
	}
	if err := ignoreKeysInGit(f.dir); err != nil {
		return err
	}
	written := output.Table{{"CERTIFICATE", "KEY", "EXPIRES", "FOR"}}
	for _, pair := range pairs {
		cert, key := f.paths(pair.baseName)
		if err := pair.Write(cert, key); err != nil {
			return err
		}
		written.Add(cert, key, pair.Certificate.NotAfter.Format(time.RFC3339), pair.purpose)
	}
	_, err = io.WriteString(w, written.String())
	return err
}

// loadOrCreateCA returns the folder's CA, or a new one and the pair to write for it.
func (f *certsFlags) loadOrCreateCA() (*mtls.CA, []issued, error) {
	cert, key := f.paths("ca")
	_, certErr := os.Lstat(cert)
	_, keyErr := os.Lstat(key)
	if !errors.Is(certErr, fs.ErrNotExist) || !errors.Is(keyErr, fs.ErrNotExist) {
		ca, err := mtls.LoadCA(cert, key)
		return ca, nil, err
	}
	ca, err := mtls.NewCA("credbroker CA", f.caLifetime)
	if err != nil {
		return nil, nil, fmt.Errorf("--ca-lifetime: %w", err)
	}
	return ca, []issued{{&ca.KeyPair, "ca", "signing the others"}}, nil
}

func (f *certsFlags) issueClient(ca *mtls.CA, spec string) (issued, error) {
	baseName, name, ok := strings.Cut(spec, "=")
	if !ok || !baseNamePattern.MatchString(baseName) {
		baseName, name = "client", spec
	}
	pair, err := ca.IssueClient(f.lifetime, name)
	if err != nil {
		return issued{}, err
	}
	caller, err := mtls.CallerName(pair.Certificate)
	if err != nil {
		return issued{}, err
	}
	cert, _ := f.paths(baseName)
	return issued{pair, baseName, caller}, checkSameCaller(cert, caller)
}

// checkSameCaller fails if a certificate at path is not the caller's. A running program reloads
// that file, and would become the new caller.
func checkSameCaller(path, caller string) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	holder := "no caller"
	if certs, err := certutil.ParseCertsPEM(text.Decode(content)); err == nil {
		name, _ := mtls.CallerName(certs[0])
		holder = cmp.Or(name, holder)
	}
	if holder != caller {
		return fmt.Errorf("%s exists, and names %s: choose another file with FILE=NAME, or delete that one", path, holder)
	}
	return nil
}

// ignoreKeysInGit adds a line to the folder's .gitignore, unless it is there.
func ignoreKeysInGit(dir string) error {
	const pattern = "/*.key"
	path := filepath.Join(dir, ".gitignore")
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if slices.Contains(strings.Fields(string(content)), pattern) {
		return nil
	}
	return os.WriteFile(path, append(content, "\n# Private keys from credbroker certs.\n"+pattern+"\n"...), 0o644)
}

func (f *certsFlags) paths(baseName string) (cert, key string) {
	return filepath.Join(f.dir, baseName+".crt"), filepath.Join(f.dir, baseName+".key")
}
