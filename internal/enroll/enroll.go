// Package enroll is the client side of enrollment. It exchanges a pod's ServiceAccount token
// for a client certificate, and renews the certificate. The private key is never sent.
package enroll

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/tokenfile"
)

const (
	defaultPort = "8444"
	callTimeout = 15 * time.Second
	// A random address first, so that a stalled replica does not get every attempt.
	serviceConfig = `{"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]}`
)

// Config says where and how to enroll.
type Config struct {
	// Address is the enrollment listener's HOST:PORT. Empty means Broker's host, with port 8444.
	Address, Broker string
	// ServerName is the name in the broker's certificate. Empty means the host that is dialled.
	ServerName string
	// CAFile and TokenFile are read again for each enrollment.
	CAFile, TokenFile string
	// Logger is required.
	Logger      *slog.Logger
	DialOptions []grpc.DialOption
}

// Certificate is the result of one enrollment.
type Certificate struct {
	// TLS has the key, and Leaf is set.
	TLS     tls.Certificate
	PEM     []byte
	Caller  string
	RenewAt time.Time
}

// Enroller gets certificates for one key. It is safe for concurrent use.
type Enroller struct {
	config Config
	roots  *mtls.Source
	key    crypto.Signer
	csr    string

	lastErr    atomic.Pointer[error]
	renewEarly chan struct{}
}

// New checks the address and the files, and does not connect.
func New(config Config, key crypto.Signer) (*Enroller, error) {
	if host, _, err := net.SplitHostPort(config.Broker); err == nil {
		config.Address = cmp.Or(config.Address, net.JoinHostPort(host, defaultPort))
	}
	if !IsHostPort(config.Address) {
		return nil, fmt.Errorf("the enrollment address %q is not HOST:PORT", cmp.Or(config.Address, config.Broker))
	}
	// Every JWT starts like this, and the error of a failed read would quote it.
	if strings.HasPrefix(strings.TrimSpace(config.TokenFile), "eyJ") {
		return nil, errors.New("enrollment needs the path of a token file, and was given a token")
	}
	if _, err := tokenfile.Read(config.TokenFile); err != nil {
		return nil, fmt.Errorf("reading the enrollment token: %w", err)
	}
	roots, err := mtls.LoadRoots(config.CAFile, config.Logger)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	csr := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	return &Enroller{config: config, roots: roots, key: key, csr: csr, renewEarly: make(chan struct{}, 1)}, err
}

// IsHostPort reports whether address is a host name or an IP address, and a port number.
func IsHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || strings.ContainsAny(host, "/ ") {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}

// Address returns the enrollment listener's HOST:PORT.
func (e *Enroller) Address() string { return e.config.Address }

// enroll makes one attempt. Its error is a gRPC status unless the fault is on this side.
func (e *Enroller) enroll(ctx context.Context) (*Certificate, error) {
	token, err := tokenfile.Read(e.config.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("reading the enrollment token: %w", err)
	}
	// Enrollments are far apart, so each has its own connection.
	conn, err := grpc.NewClient("dns:///"+e.config.Address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(e.roots.ClientCredentials(e.config.ServerName)),
		grpc.WithDisableServiceConfig(), grpc.WithDefaultServiceConfig(serviceConfig),
	}, e.config.DialOptions...)...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := brokerv1.NewEnrollmentServiceClient(conn).Enroll(ctx, &brokerv1.EnrollRequest{Token: token.Reveal(), Csr: e.csr})
	if err != nil {
		return nil, err
	}
	certificate, err := e.parseReply(reply)
	if err != nil {
		return nil, fmt.Errorf("the reply is unusable: %w", err)
	}
	return certificate, nil
}

func (e *Enroller) parseReply(reply *brokerv1.EnrollResponse) (*Certificate, error) {
	key, err := mtls.EncodeKey(e.key)
	if err != nil {
		return nil, err
	}
	chain := []byte(reply.GetCertificate())
	pair, err := tls.X509KeyPair(chain, key) // This checks that the certificate is for the key.
	if err != nil {
		return nil, err
	}
	if pair.Leaf, err = x509.ParseCertificate(pair.Certificate[0]); err != nil {
		return nil, err
	}
	certificate := &Certificate{TLS: pair, PEM: chain, Caller: reply.GetCaller(), RenewAt: reply.GetRenewAt().AsTime()}
	if certificate.RenewAt.Before(pair.Leaf.NotBefore) || certificate.RenewAt.After(pair.Leaf.NotAfter) {
		return nil, errors.New("renew_at is outside the certificate's life")
	}
	return certificate, nil
}
