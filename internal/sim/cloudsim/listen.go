package cloudsim

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// Endpoints is a [Cloud] served on 127.0.0.1. No URL ends in a slash.
type Endpoints struct {
	EntraURL    string // https: the authority host
	ARMURL      string // https
	STSURL      string // http: the value of AWS_ENDPOINT_URL_STS
	IdentityURL string // http: the value of IDENTITY_ENDPOINT
	CAPEM       []byte // what SSL_CERT_FILE must hold

	// Client trusts CAPEM and refuses to dial anything off loopback.
	Client *http.Client

	listen  func(service string) (net.Listener, error)
	servers []*http.Server
	serving sync.WaitGroup
}

// Listen serves the cloud on free ports until Close.
func (c *Cloud) Listen() (*Endpoints, error) {
	cert, err := loopbackCertificate()
	if err != nil {
		return nil, fmt.Errorf("making the simulated clouds' certificate: %w", err)
	}
	return c.ListenWith(cert, cert.Leaf, func(string) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })
}

// ListenWith is Listen with a certificate from ca, on the listeners that listen opens for
// "entra", "arm" and "sts".
func (c *Cloud) ListenWith(cert tls.Certificate, ca *x509.Certificate, listen func(service string) (net.Listener, error)) (*Endpoints, error) {
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	e := &Endpoints{
		CAPEM:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw}),
		listen: listen,
		Client: &http.Client{Transport: &http.Transport{
			DialContext:         dialLoopback,
			TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
			MaxIdleConnsPerHost: 64,
		}},
	}
	secure := &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
	var failures [3]error
	e.EntraURL, failures[0] = e.serve("entra", c, secure)
	e.ARMURL, failures[1] = e.serve("arm", c, secure)
	e.STSURL, failures[2] = e.serve("sts", c, nil)
	if err := errors.Join(failures[:]...); err != nil {
		e.Close()
		return nil, err
	}
	e.IdentityURL = e.STSURL + IdentityPath
	return e, nil
}

// Env returns the variables that keep another process's SDKs on these
// endpoints. The caller writes CAPEM to caFile.
func (e *Endpoints) Env(caFile string) []string {
	return []string{
		"SSL_CERT_FILE=" + caFile,
		"AWS_ENDPOINT_URL_STS=" + e.STSURL,
		"AWS_ENDPOINT_URL_ECR=" + e.STSURL,
		"AWS_EC2_METADATA_DISABLED=true",
		"IDENTITY_ENDPOINT=" + e.IdentityURL,
		"IDENTITY_HEADER=" + IdentityHeader,
	}
}

// Close stops serving and cuts off calls that hang.
func (e *Endpoints) Close() {
	for _, server := range e.servers {
		_ = server.Close() // It can only report a listener that is closed already.
	}
	e.serving.Wait()
	e.Client.CloseIdleConnections()
}

func (e *Endpoints) serve(service string, handler http.Handler, secure *tls.Config) (string, error) {
	listener, err := e.listen(service)
	if err != nil {
		return "", err
	}
	scheme := "http://"
	if secure != nil {
		scheme, listener = "https://", tls.NewListener(listener, secure)
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	e.servers = append(e.servers, server)
	e.serving.Go(func() { _ = server.Serve(listener) })
	return scheme + listener.Addr().String(), nil
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
		return nil, fmt.Errorf("cloudsim: refusing to dial %s, which is not a loopback address", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// loopbackCertificate returns a certificate for 127.0.0.1 that is its own CA.
func loopbackCertificate() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "simulated clouds"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
