package mtls

import (
	"context"
	"crypto/tls"
	"net"

	"google.golang.org/grpc/credentials"
)

// ServerCredentials demand TLS 1.3 and a verified client certificate, and follow the files.
func (s *Source) ServerCredentials() credentials.TransportCredentials {
	return credentials.NewTLS(&tls.Config{
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			config := s.ServerOnlyConfig("h2")
			config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, s.roots.current()
			config.SessionTicketsDisabled = true // A resumed session would skip the check of the certificate.
			if s.enrollment != nil {
				s.enrollment.cas.current().addTo(config)
			}
			return config, nil
		},
	})
}

// ServerOnlyConfig is for a listener that asks for no client certificate, and
// speaks one application protocol.
func (s *Source) ServerOnlyConfig(protocol string) *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS13,
		NextProtos:     []string{protocol},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.pair(), nil },
	}
}

// ClientConfig returns the configuration for one connection, from the files as
// they are now. crypto/tls has no hook that swaps a client's roots.
func (s *Source) ClientConfig(serverName string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{"h2"},
		ServerName: serverName,
		RootCAs:    s.roots.current(),
		// Offer the certificate even to a server that does not list its CA, so
		// that the error is "unknown authority" and not "certificate required".
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return s.pair(), nil },
	}
}

// ClientCredentials returns gRPC credentials that follow the files. The server's
// certificate must be for serverName or, if that is empty, for the host dialled.
func (s *Source) ClientCredentials(serverName string) credentials.TransportCredentials {
	return clientCredentials{credentials.NewTLS(s.ClientConfig(serverName)), s}
}

type clientCredentials struct {
	credentials.TransportCredentials
	source *Source
}

// ClientHandshake verifies the server against authority, where gRPC has put the
// server name.
func (c clientCredentials) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(c.source.ClientConfig("")).ClientHandshake(ctx, authority, conn)
}

func (c clientCredentials) Clone() credentials.TransportCredentials { return c }
