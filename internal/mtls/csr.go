package mtls

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

const maxCSRSize = 8 << 10

// enrolledUnit is in the subject of every enrolled certificate. The certificate is therefore always
// recognized as enrolled, even if its CA was put among the client CAs by mistake.
const enrolledUnit = "credbroker enrollment"

// IsEnrolled reports whether a verified client certificate came from enrollment.
func IsEnrolled(cert *x509.Certificate) bool {
	return slices.Contains(cert.Subject.OrganizationalUnit, enrolledUnit)
}

// Enrollment is whom an enrolled certificate was issued to.
type Enrollment struct {
	Namespace, ServiceAccount string
	// UID is the ServiceAccount's. It is empty if the certificate does not have it.
	UID string
	At  time.Time
}

// EnrollmentOf reads a certificate for which IsEnrolled is true.
func EnrollmentOf(cert *x509.Certificate) Enrollment {
	e := Enrollment{UID: cert.Subject.SerialNumber, At: cert.NotBefore.Add(clockSkew)}
	for _, uri := range cert.URIs {
		e.Namespace, e.ServiceAccount, _ = strings.Cut(strings.TrimPrefix(uri.Path, "/ns/"), "/sa/")
	}
	return e
}

// Serial returns a certificate's serial number in hex.
func Serial(cert *x509.Certificate) string { return hex.EncodeToString(cert.SerialNumber.Bytes()) }

// PublicKeyOfCSR returns the key in a PEM certificate request, if it is strong and has signed
// the request. The errors complete a sentence about the request, and quote none of it.
func PublicKeyOfCSR(text string) (crypto.PublicKey, error) {
	if len(text) > maxCSRSize {
		return nil, fmt.Errorf("is larger than %d bytes", maxCSRSize)
	}
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("is not PEM: it starts with -----BEGIN CERTIFICATE REQUEST-----")
	}
	csr, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, errors.New("is not a PKCS#10 certificate request")
	}
	if !isStrongKey(csr.PublicKey) {
		return nil, errors.New("has a key that is not accepted: use ECDSA on P-256 or P-384, Ed25519, or RSA of 2,048 to 4,096 bits")
	}
	if csr.CheckSignature() != nil {
		return nil, errors.New("is not signed by its own key")
	}
	return csr.PublicKey, nil
}

func isStrongKey(key crypto.PublicKey) bool {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return key.Curve == elliptic.P256() || key.Curve == elliptic.P384()
	case *rsa.PublicKey:
		return key.N.BitLen() >= 2048 && key.N.BitLen() <= 4096
	case ed25519.PublicKey:
		return true
	}
	return false
}

// IssueEnrolled signs a client certificate for the holder of key, whose ServiceAccount has that uid.
// It does not outlive its CA.
func IssueEnrolled(ca *x509.Certificate, caKey crypto.Signer, key crypto.PublicKey, name, uid string, lifetime time.Duration) (*x509.Certificate, error) {
	uri, err := url.Parse(name)
	if err != nil {
		return nil, err
	}
	cert, err := (&CA{KeyPair{Certificate: ca, key: caKey}}).sign(&x509.Certificate{
		Subject:     pkix.Name{OrganizationalUnit: []string{enrolledUnit}, SerialNumber: uid},
		URIs:        []*url.URL{uri},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, key, lifetime)
	if err != nil {
		return nil, fmt.Errorf("signing with the enrollment CA: %w", err)
	}
	return cert, nil
}
