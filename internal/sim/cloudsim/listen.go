package cloudsim

import (
	"context"
	"crypto/tls"
	"crypto/x509"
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

// Listen serves the cloud until Close, with a certificate from ca, on the listeners that listen
// opens for "entra", "arm" and "sts".
func (c *Cloud) Listen(cert tls.Certificate, ca *x509.Certificate, listen func(service string) (net.Listener, error)) (*Endpoints, error) {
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
