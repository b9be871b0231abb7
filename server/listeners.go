package server

import (
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/credbroker/credbroker/internal/connlimit"
	"github.com/credbroker/credbroker/internal/httpserve"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/entra"
	"github.com/credbroker/credbroker/server/internal/grpcapi"
	"github.com/credbroker/credbroker/server/internal/podauth"
	"github.com/credbroker/credbroker/server/internal/sts"
)

var localNamePattern = regexp.MustCompile(`^[\w.-]{1,63}$`)

// ServeTLS serves gRPC on l until ctx ends, and then drains, as every Serve method does. creds must
// verify a client certificate, which names the caller: without one, every call is refused.
func (s *Server) ServeTLS(ctx context.Context, l net.Listener, creds credentials.TransportCredentials) error {
	return s.grpc.ServeTLS(ctx, s.limitConnections(l), creds)
}

// ServeLocal is ServeTLS for a Unix socket. Whoever may open the socket is the caller
// "local:" + name.
func (s *Server) ServeLocal(ctx context.Context, l *net.UnixListener, name string) error {
	if !localNamePattern.MatchString(name) {
		return errors.Join(fmt.Errorf("--local-caller: %q is not a name of letters, digits and ._-", name), l.Close())
	}
	return s.grpc.ServeLocal(ctx, s.limitConnections(l), mtls.LocalPrefix+name)
}

// PodListener is a listener whose callers have no certificate, and present a token of their
// ServiceAccount. It needs Options.Cluster.
type PodListener struct {
	net.Listener
	// TLS asks for no client certificate.
	TLS *tls.Config
	// Audience must be one for which nothing else accepts tokens.
	Audience string
}

// ServeEnrollment serves EnrollmentService. ca returns the CA that signs, which the credentials given
// to ServeTLS must trust. A certificate lasts for duration or, if that is zero, an hour.
func (s *Server) ServeEnrollment(ctx context.Context, l PodListener, ca func() (*x509.Certificate, crypto.Signer), duration time.Duration) error {
	if err := s.checkPodListener(l); err != nil {
		return err
	}
	return s.grpc.ServeEnrollment(ctx, s.limitConnections(l), grpcapi.Enrollment{TLS: l.TLS, Audience: l.Audience, CA: ca, Duration: cmp.Or(duration, time.Hour)})
}

// ServeSTS answers AWS's AssumeRoleWithWebIdentity.
func (s *Server) ServeSTS(ctx context.Context, l PodListener) error {
	return s.serveWire(ctx, l, sts.Wire{}, podauth.Policy{Name: "sts", Audiences: []podauth.Audience{{Name: l.Audience, Access: resolver.STSEndpoint}}})
}

// ServeEntra answers Entra ID's sign-in with a client assertion.
func (s *Server) ServeEntra(ctx context.Context, l PodListener) error {
	// A token with both audiences may have been sent to others, so it has the narrower way in.
	audiences := []podauth.Audience{{Name: entra.Audience, Access: resolver.EntraAudience}, {Name: l.Audience, Access: resolver.EntraEndpoint}}
	return s.serveWire(ctx, l, entra.Wire{}, podauth.Policy{Name: "entra", Audiences: audiences})
}

func (s *Server) serveWire(ctx context.Context, l PodListener, wire podauth.Wire, policy podauth.Policy) error {
	if err := s.checkPodListener(l); err != nil {
		return err
	}
	endpoint := &http.Server{
		Handler:        s.accounts.Listener(s.broker, policy).Handler(wire),
		MaxHeaderBytes: grpcapi.MaxHeaderSize,
		ErrorLog:       slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelDebug),
	}
	return httpserve.Until(ctx, endpoint, tls.NewListener(s.limitConnections(l), l.TLS), grpcapi.DrainTimeout)
}

func (s *Server) checkPodListener(l PodListener) error {
	if s.options.Cluster == nil || l.TLS == nil || l.Audience == "" {
		return errors.Join(errors.New("a listener for pods needs a cluster, TLS and an audience"), l.Close())
	}
	return nil
}

func (s *Server) limitConnections(l net.Listener) net.Listener {
	return connlimit.Listen(l, s.strangers)
}
