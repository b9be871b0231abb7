package object

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/credbroker/credbroker/internal/secret"
)

// maxKeyBits bounds the work of each signature.
const maxKeyBits = 8192

// bundle is what a file of certificates holds, or why it cannot be read.
type bundle struct {
	key   any
	certs []*x509.Certificate
	err   error
}

// certificateAsPEM turns a client certificate and its key, in any form that people
// keep them in, into one that the Azure SDK reads. Its errors continue a sentence
// about the Secret's key, and quote nothing of it.
func certificateAsPEM(namespace string, data []byte, password string) (secret.Value, error) {
	var b bundle
	if start := bytes.Index(data, []byte("-----BEGIN")); start >= 0 {
		b = readPEM(data[start:])
	} else {
		b = readPKCS12(namespace, data, password)
	}
	if b.err != nil {
		return secret.Value{}, b.err
	}
	rsaKey, ok := b.key.(*rsa.PrivateKey)
	if !ok {
		return secret.Value{}, errors.New("has no RSA private key, which Entra needs: include it beside the certificate")
	}
	if rsaKey.N.BitLen() > maxKeyBits {
		return secret.Value{}, fmt.Errorf("has a key of more than %d bits: use a smaller one", maxKeyBits)
	}
	leaf := slices.IndexFunc(b.certs, func(c *x509.Certificate) bool { return rsaKey.PublicKey.Equal(c.PublicKey) })
	if leaf < 0 {
		return secret.Value{}, errors.New("has no certificate for its private key: include the one that Entra knows")
	}
	return secret.New(string(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: b.certs[leaf].Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(rsaKey)}),
	))), nil
}

func readPEM(data []byte) (b bundle) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
			return bundle{err: errors.New("has an encrypted PEM key: decrypt it, or use PKCS#12 with " + keyCertificatePassword)}
		case block.Type == "CERTIFICATE":
			var cert *x509.Certificate
			cert, b.err = x509.ParseCertificate(block.Bytes)
			b.certs = append(b.certs, cert)
		case block.Type == "PRIVATE KEY":
			b.key, b.err = x509.ParsePKCS8PrivateKey(block.Bytes)
		case block.Type == "RSA PRIVATE KEY":
			b.key, b.err = x509.ParsePKCS1PrivateKey(block.Bytes)
		}
		if b.err != nil {
			return bundle{err: errors.New("has a damaged PEM block: export it again")}
		}
	}
	return b
}
