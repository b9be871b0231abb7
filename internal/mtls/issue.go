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
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	ca := &CA{KeyPair{key: key, Certificate: &x509.Certificate{
		Subject:        pkix.Name{CommonName: name},
		NotAfter:       time.Now().Add(lifetime),
		KeyUsage:       x509.KeyUsageCertSign,
		IsCA:           true,
		MaxPathLenZero: true,
	}}}
	ca.Certificate, err = ca.sign(ca.Certificate, key.Public(), lifetime)
	return ca, err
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
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	pair := &KeyPair{key: key}
	if isRoot := ca.Certificate.CheckSignatureFrom(ca.Certificate) == nil; !isRoot {
		pair.issuers = []*x509.Certificate{ca.Certificate}
	}
	pair.Certificate, err = ca.sign(template, key.Public(), lifetime)
	return pair, err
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

// NewKey returns a key that the broker accepts.
func NewKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// sign completes template and signs it for key. The certificate does not outlive the CA.
func (ca *CA) sign(template *x509.Certificate, key crypto.PublicKey, lifetime time.Duration) (*x509.Certificate, error) {
	now, end := time.Now(), ca.Certificate.NotAfter
	if lifetime <= 0 {
		return nil, fmt.Errorf("a certificate's lifetime must be positive, not %v", lifetime)
	}
	if !now.Before(end) {
		return nil, fmt.Errorf("the CA expired at %s", end.Format(time.RFC3339))
	}
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(min(lifetime, end.Sub(now)))
	template.BasicConstraintsValid = true
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Certificate, key, ca.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
