package enroll

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/credbroker/credbroker/internal/mtls"
)

// Dir is a folder with tls.key and tls.crt, for a program that cannot enroll by itself.
//
// The key is written once, and each renewal replaces only the certificate. No two files can be
// read atomically, so this is the only way that a reader always gets a matching pair.
type Dir string

func (d Dir) keyFile() string  { return filepath.Join(string(d), "tls.key") }
func (d Dir) certFile() string { return filepath.Join(string(d), "tls.crt") }

// Key returns the folder's key, and first creates the folder and the key if there is none.
func (d Dir) Key() (crypto.Signer, error) {
	content, err := os.ReadFile(d.keyFile())
	if errors.Is(err, fs.ErrNotExist) {
		return d.createKey()
	}
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(content); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes) // Its error could quote the key.
		if key, ok := parsed.(crypto.Signer); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s is not a PKCS#8 key in PEM: delete it to have one made", d.keyFile())
}

func (d Dir) createKey() (crypto.Signer, error) {
	key, err := mtls.NewKey()
	if err != nil {
		return nil, err
	}
	content, err := mtls.EncodeKey(key)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(d), 0o750); err != nil {
		return nil, err
	}
	// A certificate that is still there belongs to another key.
	if err := os.Remove(d.certFile()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// The group may read it, because the program's container may run as another user.
	return key, mtls.ReplaceFile(d.keyFile(), content, 0o640)
}

// Install replaces the certificate.
func (d Dir) Install(certificate *Certificate) error {
	return mtls.ReplaceFile(d.certFile(), certificate.PEM, 0o644)
}

// Check returns an error unless the folder has a key and a certificate for it that has not expired.
func (d Dir) Check() error {
	pair, err := tls.LoadX509KeyPair(d.certFile(), d.keyFile())
	if err != nil {
		return fmt.Errorf("%s has no usable certificate: %w", d, err)
	}
	if expires := pair.Leaf.NotAfter; time.Now().After(expires) {
		return fmt.Errorf("%s expired at %s", d.certFile(), expires.Format(time.RFC3339))
	}
	return nil
}
