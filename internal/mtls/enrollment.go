package mtls

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
)

// EnrollmentCA is the CA that signs enrolled pods' certificates. Like a Source, it follows its
// files. The certificate file may hold several CAs, for a rotation: all are trusted, and
// the one that matches the key signs.
type EnrollmentCA struct{ cas *followed[*enrollmentCAs] }

type enrollmentCAs struct {
	trusted []*x509.Certificate
	signer  KeyPair
}

// LoadEnrollmentCA reads the files. Later changes, good or bad, are logged once each.
func LoadEnrollmentCA(certFile, keyFile string, log *slog.Logger) (*EnrollmentCA, error) {
	cas, err := follow(log, func(f []file) (*enrollmentCAs, error) { return parseEnrollmentCAs(f[0], f[1]) }, certFile, keyFile)
	return &EnrollmentCA{cas}, err
}

// Signer returns the certificate and the key that sign now.
func (ca *EnrollmentCA) Signer() (*x509.Certificate, crypto.Signer) {
	signer := ca.cas.current().signer
	return signer.Certificate, signer.key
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
		one := file{path: bundle.path, content: EncodeCertificates(cert)}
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

// TrustEnrolled makes ServerCredentials accept enrolled certificates too. Call it before serving.
func (s *Source) TrustEnrolled(ca *EnrollmentCA) error {
	clientCAs, err := readFile(s.roots.paths[0]).certificates()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(clientCAs, ca.cas.current().has) {
		return fmt.Errorf("%s and %s share a CA: enrollment needs one of its own", ca.cas.paths[0], s.roots.paths[0])
	}
	s.enrollment = ca
	return nil
}
