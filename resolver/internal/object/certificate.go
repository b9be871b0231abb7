package object

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/credbroker/credbroker/internal/secret"
)

// certificateAsPEM turns a client certificate and its key, in any form that people
// keep them in, into one that the Azure SDK reads. Its errors continue a sentence
// about the Secret's key, and quote nothing of it.
func certificateAsPEM(data []byte, password string) (secret.Value, error) {
	read := readPKCS12
	if bytes.Contains(data, []byte("-----BEGIN")) {
		read = readPEM
	}
	key, certs, err := read(data, password)
	if err != nil {
		return secret.Value{}, err
	}
	rsaKey, ok := key.(*rsa.PrivateKey)
	if !ok {
		return secret.Value{}, errors.New("has no RSA private key, which Entra needs: include it beside the certificate")
	}
	leaf := slices.IndexFunc(certs, func(c *x509.Certificate) bool { return rsaKey.PublicKey.Equal(c.PublicKey) })
	if leaf < 0 {
		return secret.Value{}, errors.New("has no certificate for its private key: include the one that Entra knows")
	}
	return secret.New(string(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certs[leaf].Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(rsaKey)}),
	))), nil
}

func readPEM(data []byte, _ string) (key any, certs []*x509.Certificate, err error) {
	data = data[bytes.Index(data, []byte("-----BEGIN")):]
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
			return nil, nil, errors.New("has an encrypted PEM key: decrypt it, or use PKCS#12 with " + keyCertificatePassword)
		case block.Type == "CERTIFICATE":
			var cert *x509.Certificate
			cert, err = x509.ParseCertificate(block.Bytes)
			certs = append(certs, cert)
		case block.Type == "PRIVATE KEY":
			key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
		case block.Type == "RSA PRIVATE KEY":
			key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
		}
		if err != nil {
			return nil, nil, errors.New("has a damaged PEM block: export it again")
		}
	}
	return key, certs, nil
}

func readPKCS12(data []byte, password string) (any, []*x509.Certificate, error) {
	// In stringData, the only way to write binary is to encode it once more.
	if decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(data)), "")); err == nil {
		data = decoded
	}
	var outer asn1.RawValue
	if _, err := asn1.Unmarshal(data, &outer); err == nil {
		data = outer.FullBytes // without a trailing newline
	}
	if keyDerivationRounds(data, 0) > maxKeyDerivationRounds {
		return nil, nil, errors.New("asks for more rounds of key derivation than the broker spends: export it again with the default count")
	}
	key, cert, chain, err := pkcs12.DecodeChain(data, password)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return nil, nil, errors.New("does not open with " + keyCertificatePassword + ": correct the password")
	case err != nil:
		return nil, nil, errors.New("is neither PEM nor PKCS#12 with a private key: give the file's content, not its name")
	}
	return key, append(chain, cert), nil
}

// A PKCS#12 file chooses how much work opening it takes, and a tenant chooses the
// file. The most cautious tools ask for 600,000 rounds, three times.
const maxKeyDerivationRounds = 3_000_000

// keyDerivationRounds adds up the integers that follow an octet string in der,
// which is where PKCS#12 puts each count of rounds: after its salt.
func keyDerivationRounds(der []byte, depth int) (rounds int64) {
	const maxDepth = 32
	afterSalt := false
	for len(der) > 0 && depth < maxDepth {
		var v asn1.RawValue
		var err error
		if der, err = asn1.Unmarshal(der, &v); err != nil {
			break
		}
		var n int64
		if _, err := asn1.Unmarshal(v.FullBytes, &n); err == nil && afterSalt {
			rounds += min(max(n, 0), maxKeyDerivationRounds+1)
		}
		if afterSalt = v.Tag == asn1.TagOctetString; afterSalt || v.IsCompound {
			rounds += keyDerivationRounds(v.Bytes, depth+1)
		}
	}
	return rounds
}
