package mtls_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
)

func FuzzCSR(f *testing.F) {
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	f.Add(testenv.Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)))
	f.Add([]byte{0x30, 0})
	f.Fuzz(func(t *testing.T, der []byte) {
		if _, err := mtls.PublicKeyOfCSR(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))); err == nil {
			testenv.NoError(t, testenv.Must(x509.ParseCertificateRequest(der)).CheckSignature())
		}
	})
}

func TestTheEnrollmentCAThatMatchesTheKeySignsAndMayNotBeAClientCA(t *testing.T) {
	certificates, other := brokertest.NewCertificates(t, "caller.example"), testenv.Must(mtls.NewCA("other", time.Hour))
	certFile, keyFile := filepath.Join(t.TempDir(), "ca.crt"), filepath.Join(t.TempDir(), "ca.key")
	testenv.NoError(t, other.Write(certFile, keyFile))
	testenv.NoError(t, mtls.WriteBundle(certFile, certificates.CA.Certificate, other.Certificate))

	ca := testenv.Must(mtls.LoadEnrollmentCA(certFile, keyFile, nil))
	if signer, _ := ca.Signer(); !signer.Equal(other.Certificate) {
		t.Errorf("%s signs", signer.Subject)
	}
	if err := testenv.Must(mtls.Load(certificates.Server, nil)).TrustEnrolled(ca); err == nil {
		t.Error("a client CA was accepted for enrollment")
	}
}

func TestOfTwoEnrollmentCAsWithOneKeyTheValidOneSigns(t *testing.T) {
	certFile, keyFile := filepath.Join(t.TempDir(), "ca.crt"), filepath.Join(t.TempDir(), "ca.key")
	testenv.NoError(t, testenv.Must(mtls.NewCA("enrollment", time.Hour)).Write(certFile, keyFile))
	renewed, key := testenv.Must(mtls.LoadEnrollmentCA(certFile, keyFile, nil)).Signer()
	template := *renewed
	template.NotAfter = time.Now().Add(-time.Minute)
	expired := testenv.Must(x509.ParseCertificate(testenv.Must(x509.CreateCertificate(rand.Reader, &template, &template, key.Public(), key))))
	testenv.NoError(t, mtls.WriteBundle(certFile, expired, renewed))

	if signer, _ := testenv.Must(mtls.LoadEnrollmentCA(certFile, keyFile, nil)).Signer(); !signer.Equal(renewed) {
		t.Errorf("the certificate that signs is valid until %v", signer.NotAfter)
	}
}
