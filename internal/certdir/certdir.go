// Package certdir keeps a CA, and the certificates that it signs, in a folder. It never replaces the
// CA, and never gives one caller's file to another.
package certdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/text"
)

var baseNamePattern = regexp.MustCompile(`^\w[\w.-]*$`)

// Request has the flags of the certs command.
type Request struct {
	Dir string
	// Servers are the names in server.crt. Each of Clients is [FILE=]NAME.
	Servers, Clients     []string
	Lifetime, CALifetime time.Duration
}

// Issued is a key pair, its files, and what it is for.
type Issued struct {
	*mtls.KeyPair
	CertFile, KeyFile, Purpose string
}

// Issue makes every certificate, and only then writes them.
func (r Request) Issue() ([]Issued, error) {
	ca, pairs, err := r.loadOrCreateCA()
	if err != nil {
		return nil, err
	}
	if len(r.Servers) > 0 {
		pair, err := ca.IssueServer(r.Lifetime, r.Servers...)
		if err != nil {
			return nil, fmt.Errorf("--server: %w", err)
		}
		pairs = append(pairs, r.issued(pair, "server", strings.Join(r.Servers, ", ")))
	}
	taken := map[string]bool{"ca": true, "server": true}
	for _, spec := range r.Clients {
		pair, err := r.issueClient(ca, spec, taken)
		if err != nil {
			return nil, fmt.Errorf("--client %q: %w", spec, err)
		}
		pairs = append(pairs, pair)
	}
	return pairs, r.write(pairs)
}

func (r Request) write(pairs []Issued) error {
	if err := os.MkdirAll(r.Dir, 0o755); err != nil {
		return err
	}
	if err := ignoreKeysInGit(r.Dir); err != nil {
		return err
	}
	for _, pair := range pairs {
		if err := pair.Write(pair.CertFile, pair.KeyFile); err != nil {
			return err
		}
	}
	return nil
}

func (r Request) issued(pair *mtls.KeyPair, baseName, purpose string) Issued {
	return Issued{pair, filepath.Join(r.Dir, baseName+".crt"), filepath.Join(r.Dir, baseName+".key"), purpose}
}

// loadOrCreateCA returns the folder's CA, or a new one and the pair to write for it.
func (r Request) loadOrCreateCA() (*mtls.CA, []Issued, error) {
	files := r.issued(nil, "ca", "signing the others")
	_, certErr := os.Lstat(files.CertFile)
	_, keyErr := os.Lstat(files.KeyFile)
	if !errors.Is(certErr, fs.ErrNotExist) || !errors.Is(keyErr, fs.ErrNotExist) {
		ca, err := mtls.LoadCA(files.CertFile, files.KeyFile)
		return ca, nil, err
	}
	ca, err := mtls.NewCA("credbroker CA", r.CALifetime)
	if err != nil {
		return nil, nil, fmt.Errorf("--ca-lifetime: %w", err)
	}
	files.KeyPair = &ca.KeyPair
	return ca, []Issued{files}, nil
}

// issueClient adds the client's file to taken, in lower case, since some file systems ignore case.
func (r Request) issueClient(ca *mtls.CA, spec string, taken map[string]bool) (Issued, error) {
	baseName, name, ok := strings.Cut(spec, "=")
	if !ok || !baseNamePattern.MatchString(baseName) {
		baseName, name = "client", spec
	}
	if taken[strings.ToLower(baseName)] {
		return Issued{}, fmt.Errorf("%s.crt is taken: choose another file with FILE=NAME", baseName)
	}
	taken[strings.ToLower(baseName)] = true
	pair, err := ca.IssueClient(r.Lifetime, name)
	if err != nil {
		return Issued{}, err
	}
	caller, err := mtls.CallerName(pair.Certificate)
	if err != nil {
		return Issued{}, err
	}
	issued := r.issued(pair, baseName, caller)
	return issued, checkSameCaller(issued.CertFile, caller)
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
