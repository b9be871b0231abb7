package mtls

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
)

// EnrollmentCA is the CA that signs enrolled pods' certificates. Like a Source, it follows its
// files. The certificate file may hold several CAs, for a rotation: all are trusted, and
// the one that matches the key signs.
type EnrollmentCA struct {
	certFile, keyFile string
	log               *slog.Logger

	mu    sync.Mutex // guards state
	state followed[enrollmentCAs]
}

type enrollmentCAs struct {
	trusted []*x509.Certificate
	signer  KeyPair
}

// LoadEnrollmentCA reads the files. Later changes, good or bad, are logged once each.
func LoadEnrollmentCA(certFile, keyFile string, log *slog.Logger) (*EnrollmentCA, error) {
	if isPEM(certFile) || isPEM(keyFile) { // The error of a failed read would quote the key.
		return nil, errors.New("a CA needs the paths of its PEM files, and was given the content of one")
	}
	ca := &EnrollmentCA{certFile: certFile, keyFile: keyFile, log: log}
	if _, err := ca.reload(); err != nil {
		return nil, err
	}
	return ca, nil
}

// Signer returns the certificate and the key that sign now.
func (ca *EnrollmentCA) Signer() (*x509.Certificate, crypto.Signer) {
	signer := ca.current().signer
	return signer.Certificate, signer.key
}

func (ca *EnrollmentCA) current() *enrollmentCAs {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	logReload(ca.log, ca.certFile, ca.reload)
	return ca.state.value
}

func (ca *EnrollmentCA) reload() (changed bool, err error) {
	cert, key := readFile(ca.certFile), readFile(ca.keyFile)
	return ca.state.update(func() (*enrollmentCAs, error) { return parseEnrollmentCAs(cert, key) }, cert, key)
}

func parseEnrollmentCAs(bundle, key file) (*enrollmentCAs, error) {
	certs, err := bundle.certificates()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(certs, func(cert *x509.Certificate) bool { return !cert.IsCA }) {
		return nil, fmt.Errorf("%s holds a certificate that is not a CA's", bundle.path)
	}
	// A CA that was renewed with the same key matches twice, and the one that lasts longer signs.
	slices.SortStableFunc(certs, func(a, b *x509.Certificate) int { return b.NotAfter.Compare(a.NotAfter) })
	for _, cert := range certs {
		var pair *tls.Certificate
		one := file{path: bundle.path, content: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})}
		if pair, err = parseKeyPair(one, key); err == nil {
			return &enrollmentCAs{certs, KeyPair{Certificate: cert, key: pair.PrivateKey.(crypto.Signer)}}, nil
		}
	}
	return nil, err
}

// has compares keys, since one key can be in several certificates.
func (cas *enrollmentCAs) has(cert *x509.Certificate) bool {
	return slices.ContainsFunc(cas.trusted, func(ca *x509.Certificate) bool {
		return bytes.Equal(ca.RawSubjectPublicKeyInfo, cert.RawSubjectPublicKeyInfo)
	})
}

// addTo makes a server trust these CAs, but only for certificates that are marked as enrolled. An
// unmarked certificate would be mistaken for a certificate that an administrator issued.
func (cas *enrollmentCAs) addTo(config *tls.Config) {
	config.ClientCAs = config.ClientCAs.Clone()
	for _, ca := range cas.trusted {
		config.ClientCAs.AddCert(ca)
	}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		for _, chain := range state.VerifiedChains {
			if !IsEnrolled(chain[0]) && slices.ContainsFunc(chain, cas.has) {
				return errors.New("the client certificate is signed by the enrollment CA, but did not come from enrollment")
			}
		}
		return nil
	}
}

// TrustEnrolled makes ServerConfig accept enrolled certificates too. Call it before serving.
func (s *Source) TrustEnrolled(ca *EnrollmentCA) error {
	clientCAs, err := readFile(s.files.CA).certificates()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(clientCAs, ca.current().has) {
		return fmt.Errorf("%s and %s share a CA: enrollment needs one of its own", ca.certFile, s.files.CA)
	}
	s.enrollment = ca
	return nil
}
