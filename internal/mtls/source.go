// Package mtls makes certificates, keeps them current from disk on both ends of
// a connection, and reads a caller's name from one.
//
// Once a Source has loaded, nothing that happens to its files can leave it
// without a key pair and a CA bundle.
package mtls

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Files names one end's PEM files.
type Files struct {
	Cert, Key string
	// CA is the bundle that the other end's certificate must chain to.
	CA string
}

// Source is a key pair and a CA bundle that follow their files.
type Source struct {
	pair       func() *tls.Certificate
	roots      *followed[*x509.CertPool]
	enrollment *EnrollmentCA // or nil
}

// Load reads the files, and fails naming any that is unusable. Later changes,
// good or bad, are logged once each. A nil log discards them.
func Load(files Files, log *slog.Logger) (*Source, error) {
	if files.Cert == "" || files.Key == "" || files.CA == "" {
		return nil, errors.New("mutual TLS needs a certificate, its key and a CA bundle")
	}
	pair, err := follow(log, func(f []file) (*tls.Certificate, error) { return parseKeyPair(f[0], f[1]) }, files.Cert, files.Key)
	if err != nil {
		return nil, err
	}
	s, err := LoadRoots(files.CA, log)
	if err != nil {
		return nil, err
	}
	s.pair = pair.current
	return s, nil
}

// LoadRoots is Load for a client that has no key pair on disk, and so presents none.
func LoadRoots(caFile string, log *slog.Logger) (*Source, error) {
	if caFile == "" {
		return nil, errors.New("TLS needs the path of a CA bundle")
	}
	roots, err := follow(log, func(f []file) (*x509.CertPool, error) { return parseBundle(f[0]) }, caFile)
	return Source{roots: roots}.Presenting(&tls.Certificate{}), err
}

// Presenting returns a copy of s that has this key pair.
func (s Source) Presenting(pair *tls.Certificate) *Source {
	s.pair = func() *tls.Certificate { return pair }
	return &s
}

// NotAfter returns when the current certificate expires.
func (s *Source) NotAfter() time.Time { return s.pair().Leaf.NotAfter }

// followed is the last good value parsed from some files. It reads them at every use and
// compares contents, so it needs no goroutine and does not care how they were replaced.
type followed[T any] struct {
	paths []string
	parse func([]file) (T, error)
	log   *slog.Logger

	mu    sync.Mutex // guards the fields below
	value T
	seen  string // a digest of the files as last read, good or bad
}

func follow[T any](log *slog.Logger, parse func([]file) (T, error), paths ...string) (*followed[T], error) {
	if slices.ContainsFunc(paths, isPEM) { // The error of a failed read would quote the key.
		return nil, errors.New("TLS needs the paths of its PEM files, and was given the content of one")
	}
	f := &followed[T]{paths: paths, parse: parse, log: cmp.Or(log, slog.New(slog.DiscardHandler))}
	_, err := f.reload()
	return f, err
}

func (f *followed[T]) current() T {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch changed, err := f.reload(); {
	case err != nil:
		f.log.Warn("cannot reload TLS file, keeping the old one", "file", f.paths[0], "error", err)
	case changed:
		f.log.Info("reloaded TLS file", "file", f.paths[0])
	}
	return f.value
}

// reload parses the files unless they are as they were last time.
func (f *followed[T]) reload() (changed bool, err error) {
	var digest string
	files := make([]file, len(f.paths))
	for i, path := range f.paths {
		files[i] = readFile(path)
		digest += fmt.Sprintln(sha256.Sum256(files[i].content), files[i].err)
	}
	if digest == f.seen {
		return false, nil
	}
	f.seen = digest
	value, err := f.parse(files)
	if err == nil {
		f.value = value
	}
	return true, err
}
