package mtls

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/credbroker/credbroker/internal/text"
)

// Write stores the pair as PEM, with the key readable by its owner alone. Each
// file is replaced atomically.
func (p *KeyPair) Write(certFile, keyFile string) error {
	key, err := EncodeKey(p.key)
	if err != nil {
		return err
	}
	if err := ReplaceFile(keyFile, key, 0o600); err != nil {
		return err
	}
	return WriteBundle(certFile, append([]*x509.Certificate{p.Certificate}, p.issuers...)...)
}

// WriteBundle atomically stores certificates as one PEM file.
func WriteBundle(path string, certs ...*x509.Certificate) error {
	return ReplaceFile(path, EncodeCertificates(certs...), 0o644)
}

// EncodeCertificates returns certificates as PEM.
func EncodeCertificates(certs ...*x509.Certificate) (bundle []byte) {
	for _, cert := range certs {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return bundle
}

// EncodeKey returns a key as PKCS#8 in PEM.
func EncodeKey(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// ReplaceFile writes a file atomically: a reader sees the old content or the new.
func ReplaceFile(path string, content []byte, mode os.FileMode) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(content)
	if err := errors.Join(err, temp.Chmod(mode), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// isPEM reports whether value is PEM, as it is or in base64 as a Secret shows it.
func isPEM(value string) bool {
	return strings.Contains(value, "-----BEGIN") || strings.Contains(value, "LS0tLS1CRUdJT")
}

// file is the outcome of reading a path.
type file struct {
	path    string
	content []byte
	err     error
}

func readFile(path string) file {
	content, err := os.ReadFile(path)
	return file{path, text.Decode(content), err}
}

// certificates is stricter than the standard library, which skips what it cannot
// parse and so takes half a bundle for a whole one.
func (f file) certificates() ([]*x509.Certificate, error) {
	if f.err != nil {
		return nil, f.err
	}
	var certs []*x509.Certificate
	unread := bytes.Count(f.content, []byte("-----BEGIN"))
	block, rest := pem.Decode(f.content)
	for ; block != nil; block, rest = pem.Decode(rest) {
		unread--
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.path, err)
		}
		certs = append(certs, cert)
	}
	if unread > 0 || bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")) {
		return nil, fmt.Errorf("%s has a PEM block that is damaged or cut short", f.path)
	}
	if len(certs) == 0 {
		return nil, fmt.Errorf("%s holds no PEM certificate", f.path)
	}
	return certs, nil
}

func parseBundle(bundle file) (*x509.CertPool, error) {
	certs, err := bundle.certificates()
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool, nil
}

func parseKeyPair(cert, key file) (*tls.Certificate, error) {
	chain, err := cert.certificates()
	if err != nil {
		return nil, err
	}
	if key.err != nil {
		return nil, key.err
	}
	pair, err := tls.X509KeyPair(cert.content, key.content)
	if err != nil {
		return nil, fmt.Errorf("%s is not the key of %s: %w", key.path, cert.path, err)
	}
	pair.Leaf = chain[0]
	return &pair, nil
}
