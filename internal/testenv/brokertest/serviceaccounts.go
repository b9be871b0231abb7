package brokertest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
)

// The default audiences of the listeners that take ServiceAccount tokens.
const (
	EnrollAudience = "credbroker-enroll"
	STSAudience    = "credbroker-sts"
	EntraAudience  = "credbroker-entra"
)

// ServiceAccountFlags returns the flags that turn on enrollment, with a new CA, and both endpoints.
func ServiceAccountFlags(t testing.TB) []string {
	t.Helper()
	files := tempFiles(t)
	testenv.NoError(t, NewCA(t).Write(files.Cert, files.Key))
	return []string{"--enroll-listen=127.0.0.1:0", "--enroll-ca-cert=" + files.Cert, "--enroll-ca-key=" + files.Key, "--sts-listen=127.0.0.1:0", "--entra-listen=127.0.0.1:0"}
}

// ServiceAccountAddresses returns where a broker with those flags listens.
func ServiceAccountAddresses(t testing.TB, broker *testenv.Process) (enroll, sts string) {
	t.Helper()
	return broker.Await(t, `"enroll_address":"([^"]+)"`)[1], broker.Await(t, `"sts_address":"([^"]+)"`)[1]
}

// EntraAddress returns where such a broker's Entra endpoint listens.
func EntraAddress(t testing.TB, broker *testenv.Process) string {
	t.Helper()
	return broker.Await(t, `"entra_address":"([^"]+)"`)[1]
}

// AnonymousTLS trusts the broker, and has no client certificate.
func (c *Certificates) AnonymousTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.CA.Certificate)
	return &tls.Config{RootCAs: roots, ServerName: ServerName}
}

// DialAnonymously connects with no client certificate, from an address of the loopback range or,
// with "", from the usual one.
func (c *Certificates) DialAnonymously(from, address string) *grpc.ClientConn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	return testenv.Must(grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(c.AnonymousTLS())),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dialer.DialContext(ctx, "tcp", address)
		})))
}

// Enroll makes a key and enrolls once, with no retry.
func Enroll(ctx context.Context, conn *grpc.ClientConn, token string) (tls.Certificate, error) {
	key := testenv.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	csr := testenv.Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key))
	reply, err := brokerv1.NewEnrollmentServiceClient(conn).Enroll(ctx, &brokerv1.EnrollRequest{
		Token: token, Csr: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: csr})),
	})
	if err != nil {
		return tls.Certificate{}, err
	}
	block, _ := pem.Decode([]byte(reply.GetCertificate()))
	return tls.Certificate{Certificate: [][]byte{block.Bytes}, PrivateKey: key}, nil
}
