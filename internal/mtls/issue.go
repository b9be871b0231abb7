package mtls

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// clockSkew is how far a new certificate is backdated, so that a peer with a
// slow clock accepts it.
const clockSkew = 5 * time.Minute

var dnsName = regexp.MustCompile(`^(\*\.)?[\w-]{1,63}(\.[\w-]{1,63})*$`)

// KeyPair is a certificate and its private key.
type KeyPair struct {
	Certificate *x509.Certificate

	issuers []*x509.Certificate // intermediates that a peer needs to reach its root
	key     crypto.Signer
}

// CA issues certificates.
type CA struct{ KeyPair }

// NewCA makes a self-signed CA.
func NewCA(name string, lifetime time.Duration) (*CA, error) {
	pair, err := sign(nil, lifetime, &x509.Certificate{
		Subject:        pkix.Name{CommonName: name},
		KeyUsage:       x509.KeyUsageCertSign,
		IsCA:           true,
		MaxPathLenZero: true,
	})
	if err != nil {
		return nil, err
	}
	return &CA{*pair}, nil
}

// LoadCA reads a CA from PEM files. If certFile is a bundle, the CA comes first.
func LoadCA(certFile, keyFile string) (*CA, error) {
	pair, err := parseKeyPair(readFile(certFile), readFile(keyFile))
	if err != nil {
		return nil, err
	}
	key, ok := pair.PrivateKey.(crypto.Signer)
	if !ok || !pair.Leaf.IsCA {
		return nil, fmt.Errorf("%s is not the certificate of a CA", certFile)
	}
	return &CA{KeyPair{Certificate: pair.Leaf, key: key}}, nil
}

// IssueServer makes a server certificate. Each name is a DNS name, an IP address
// or a URI. No certificate outlives its CA.
func (ca *CA) IssueServer(lifetime time.Duration, names ...string) (*KeyPair, error) {
	return ca.issue(x509.ExtKeyUsageServerAuth, lifetime, names)
}

// IssueClient makes a client certificate. The broker accepts only one for which
// CallerName succeeds.
func (ca *CA) IssueClient(lifetime time.Duration, names ...string) (*KeyPair, error) {
	return ca.issue(x509.ExtKeyUsageClientAuth, lifetime, names)
}

func (ca *CA) issue(usage x509.ExtKeyUsage, lifetime time.Duration, names []string) (*KeyPair, error) {
	if len(names) == 0 {
		return nil, errors.New("a certificate needs a name")
	}
	if end := ca.Certificate.NotAfter; time.Now().After(end) {
		return nil, fmt.Errorf("the CA expired at %s", end.Format(time.RFC3339))
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{Organization: []string{"credbroker"}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{usage},
	}
	for _, name := range names {
		if err := addName(template, name); err != nil {
			return nil, err
		}
	}
	return sign(ca, lifetime, template)
}

func addName(cert *x509.Certificate, name string) error {
	if ip := net.ParseIP(name); ip != nil {
		cert.IPAddresses = append(cert.IPAddresses, ip)
		return nil
	}
	if dnsName.MatchString(name) {
		cert.DNSNames = append(cert.DNSNames, name)
		return nil
	}
	// HOST:PORT parses as a URI too, but is always a slip.
	if uri, err := url.Parse(name); err == nil && uri.Scheme != "" && (uri.Opaque == "" || strings.Trim(uri.Opaque, "0123456789") != "") {
		cert.URIs = append(cert.URIs, uri)
		return nil
	}
	return fmt.Errorf("%q is not a DNS name, an IP address or a URI", name)
}

// sign completes template and signs it, by itself if ca is nil.
func sign(ca *CA, lifetime time.Duration, template *x509.Certificate) (*KeyPair, error) {
	if lifetime <= 0 {
		return nil, fmt.Errorf("a certificate's lifetime must be positive, not %v", lifetime)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(lifetime)
	template.BasicConstraintsValid = true

	pair, issuer := &KeyPair{key: key}, KeyPair{Certificate: template, key: key}
	if ca != nil {
		issuer = ca.KeyPair
		if template.NotAfter.After(ca.Certificate.NotAfter) {
			template.NotAfter = ca.Certificate.NotAfter
		}
		if isRoot := ca.Certificate.CheckSignatureFrom(ca.Certificate) == nil; !isRoot {
			pair.issuers = []*x509.Certificate{ca.Certificate}
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Certificate, key.Public(), issuer.key)
	if err != nil {
		return nil, err
	}
	if pair.Certificate, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	return pair, nil
}
