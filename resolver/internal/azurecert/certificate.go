// Package azurecert reads the client certificate and private key of an Azure
// credential, as PEM or PKCS#12, with a bound on the work that a file can ask for.
package azurecert

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/text"
)

// PasswordKey is the key of a Secret that holds the password of a PKCS#12 file.
const PasswordKey = "AZURE_CLIENT_CERTIFICATE_PASSWORD"

const beginPEM = "-----BEGIN"

const (
	// maxKeyBits bounds the work of parsing a key, and of each signature.
	maxKeyBits = 8192
	// maxKeyBytes is well above the encoding of such a key.
	maxKeyBytes = 8 << 10
)

var (
	errLargeKey       = fmt.Errorf("has a key of more than %d bits: use a smaller one", maxKeyBits)
	errNotRSA         = errors.New("has a private key of another kind than Entra takes: use an RSA key, in PKCS#1 or PKCS#8")
	errLostLineBreaks = errors.New(`has a PEM block that is cut short, indented or has lost its line breaks, as happens between YAML's quotes: write it after "|", or in base64`)
)

// Certificate is a client certificate with its private key.
type Certificate struct {
	// PEM holds both, in the form that the Azure SDK reads.
	PEM      secret.Value
	NotAfter time.Time
}

// bundle is what a file of certificates holds, or why it cannot be read.
type bundle struct {
	key   any
	certs []*x509.Certificate
	err   error
	// skipped is why a certificate is not in certs. It matters only if that is the key's.
	skipped error
}

// Parse reads a client certificate and its key from PEM or PKCS#12. Its errors continue
// a sentence about the Secret's key, and quote nothing of its value.
func Parse(ctx context.Context, namespace string, data []byte, password string) (Certificate, error) {
	// In stringData, the only way to write binary is to encode it once more.
	if decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(text.Decode(data))), "")); err == nil {
		data = decoded
	}
	data = text.Decode(data)
	if start := bytes.Index(data, []byte(beginPEM)); start >= 0 {
		return formatPEM.open(ctx, namespace, func(context.Context) (Certificate, error) { return readPEM(data[start:]).certificate() })
	}
	// No text starts as a long ASN.1 sequence does, so no later error can show a byte of text.
	const sequence, longOrNoLength = 0x30, 0x80
	if len(data) < 2 || data[0] != sequence || data[1] < longOrNoLength {
		return Certificate{}, errors.New("is neither PEM nor PKCS#12: give the file's content, not its name")
	}
	return formatPKCS12.open(ctx, namespace, func(ctx context.Context) (Certificate, error) {
		return openInChild(ctx, pkcs12File{data, password}, maxChildCPU)
	})
}

// certificate returns the bundle's key, with the certificate that goes with it.
func (b bundle) certificate() (Certificate, error) {
	if b.err != nil {
		return Certificate{}, b.err
	}
	rsaKey, ok := b.key.(*rsa.PrivateKey)
	if !ok && b.key != nil {
		return Certificate{}, errNotRSA
	} else if !ok {
		return Certificate{}, errors.New("has no RSA private key, which Entra needs: include it beside the certificate")
	}
	if rsaKey.N.BitLen() > maxKeyBits {
		return Certificate{}, errLargeKey
	}
	leaf := slices.IndexFunc(b.certs, func(c *x509.Certificate) bool { return rsaKey.PublicKey.Equal(c.PublicKey) })
	if leaf < 0 {
		return Certificate{}, cmp.Or(b.skipped, errors.New("has no certificate for its private key: include the one that Entra knows"))
	}
	both := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: b.certs[leaf].Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(rsaKey)}),
	)
	return Certificate{PEM: secret.New(string(both)), NotAfter: b.certs[leaf].NotAfter}, nil
}

func readPEM(data []byte) (b bundle) {
	var key *pem.Block
	unread := bytes.Count(data, []byte(beginPEM)) // The library skips what it cannot read.
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		unread--
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
			return bundle{err: errors.New("has an encrypted PEM key: decrypt it, or use PKCS#12 with " + PasswordKey)}
		case block.Type == "CERTIFICATE":
			if cert, err := x509.ParseCertificate(block.Bytes); err != nil {
				b.skipped = fmt.Errorf("has a certificate that cannot be read (%s): issue a new one", causeOf(err))
			} else {
				b.certs = append(b.certs, cert)
			}
		case block.Type == "PRIVATE KEY" || block.Type == "RSA PRIVATE KEY":
			key = block
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			b.err = errNotRSA
		}
	}
	switch {
	case unread > 0 && (key == nil || len(b.certs) == 0):
		b.err = errLostLineBreaks
	case key != nil:
		b.key, b.err = parseKey(key)
	}
	return b
}

// parseKey checks a key's size first, since parsing time grows with the cube of the size: a minute for 16 KB.
func parseKey(block *pem.Block) (key any, err error) {
	switch {
	case len(block.Bytes) > maxKeyBytes || largestIntegerBits(block.Bytes) > maxKeyBits:
		return nil, errLargeKey
	case block.Type == "PRIVATE KEY":
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	}
	if err != nil {
		return nil, fmt.Errorf("has a private key that cannot be read (%s): export it again", causeOf(err))
	}
	return key, nil
}

// causeOf returns what a library says is wrong with a block, up to where it may quote the block.
func causeOf(err error) string {
	library, cause, _ := strings.Cut(err.Error(), ": ")
	if library == "asn1" { // It names Go's types.
		return "its content is not what its BEGIN line says"
	}
	if end := strings.IndexAny(cause, `:"(`); end >= 0 {
		cause = cause[:end]
	}
	return strings.TrimSpace(cause)
}

// largestIntegerBits returns the bits of the largest integer at any depth of der.
func largestIntegerBits(der []byte) (bits int) {
	for len(der) > 0 {
		var v asn1.RawValue
		var err error
		if der, err = asn1.Unmarshal(der, &v); err != nil {
			break
		}
		if v.Tag == asn1.TagInteger {
			bits = max(bits, new(big.Int).SetBytes(v.Bytes).BitLen())
		} else if v.IsCompound || v.Tag == asn1.TagOctetString {
			bits = max(bits, largestIntegerBits(v.Bytes))
		}
	}
	return bits
}
