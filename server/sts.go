package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/lease"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/stswire"
	"github.com/credbroker/credbroker/server/internal/tokenreview"
)

// STSOptions configure ServeSTS.
type STSOptions struct {
	ServiceAccountAuth
	// MaxStaleness is how long a reviewed token is accepted while the API server is unreachable. Zero
	// means resolver.DefaultMaxStaleness.
	MaxStaleness time.Duration
}

// ServeSTS answers AssumeRoleWithWebIdentity on l until ctx ends, and then drains. A caller gets
// only the awsRoleIdentities of grants with allowSTSEndpoint, and only for its own namespace.
func (s *Server) ServeSTS(ctx context.Context, l net.Listener, options STSOptions) error {
	config := tokenreview.Config{MaxStaleness: cmp.Or(options.MaxStaleness, resolver.DefaultMaxStaleness)}
	accounts, err := s.newServiceAccounts(listenerSTS, options.ServiceAccountAuth, config, s.resolver.CheckSTSEndpoint)
	if err != nil {
		return errors.Join(err, l.Close())
	}
	endpoint := &http.Server{
		Handler: &stsEndpoint{s, accounts, s.resolver.ForSTSEndpoint()},
		// HTTP/1.1 has one request at a time on a connection, so the limit on connections also bounds requests.
		Protocols:      new(http.Protocols),
		MaxHeaderBytes: maxHeaderSize,
		ReadTimeout:    10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	endpoint.Protocols.SetHTTP1(true)
	served := make(chan error, 1)
	go func() { served <- endpoint.Serve(tls.NewListener(s.limitConnections(l), options.TLS)) }()
	defer endpoint.Close()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	_ = endpoint.Shutdown(draining) // Close ends what is left.
	<-served
	return nil
}

// stsEndpoint is a second transport for the one path to a token. It has no policy of its own.
type stsEndpoint struct {
	server   *Server
	accounts *serviceAccounts
	resolver *resolver.Resolver
}

func (e *stsEndpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, s := r.Context(), e.server
	c := call{rpc: rpcAssumeRole, caller: &caller{address: r.RemoteAddr}}
	defer func() {
		if p := recover(); p != nil { // net/http would log the panic's value.
			requestID, failure := s.auditCall(&c, refusal.FromPanic(p))
			stswire.ErrorFor(failure).Write(w, requestID)
		}
	}()

	if e.accounts.isFlooding(r.RemoteAddr) {
		w.Header().Set("Connection", "close") // so that the limit on new connections applies
	}
	request, malformed := stswire.ReadRequest(r)
	if malformed != nil {
		e.accounts.refuseStranger(ctx, r.RemoteAddr, brokerv1.ReasonInvalidRequest)
		malformed.Write(w, s.newRequestID())
		return
	}
	pod, namespace, failure := e.accounts.authenticate(ctx, r.RemoteAddr, request.Token)
	if failure != nil {
		stswire.ErrorFor(failure).Write(w, s.newRequestID())
		return
	}
	pod.resolver = e.resolver
	c.caller, c.target = pod, &brokerv1.Target{Namespace: namespace}
	requestID, failure := s.auditCall(&c, e.assumeRole(ctx, &c, request.RoleARN))
	if failure != nil {
		stswire.ErrorFor(failure).Write(w, requestID)
		return
	}
	session := stswire.Session{
		AccessKeyID: c.token.AccessKeyID, SecretAccessKey: c.token.SecretAccessKey.Reveal(), SessionToken: c.token.SessionToken.Reveal(),
		Expiration: lease.AWS(earlier(c.token.ExpiresAt, time.Now().Add(request.Duration))),
		ARN:        stswire.SessionARN(c.plan.AWS().Role), RequestID: requestID,
	}
	session.Write(w)
}

// assumeRole turns the ARN into a target, which then takes the same steps as in GetToken.
func (e *stsEndpoint) assumeRole(ctx context.Context, c *call, arn plan.RoleARN) error {
	name, err := e.resolver.SelectRole(ctx, c.caller.name, c.target.GetNamespace(), arn.Text)
	if err != nil {
		return err
	}
	c.target.Cloud = &brokerv1.Target_Aws{Aws: &brokerv1.AWSTarget{
		IdentityRef: &brokerv1.IdentityRef{Kind: v1alpha1.KindAWSClusterRoleIdentity, Name: name},
	}}
	if err := e.server.admit(c); err != nil {
		return err
	}
	if err := e.server.resolveToken(ctx, c, e.resolver); err != nil {
		return err
	}
	if c.plan.AWS().Role.ARN.Text != arn.Text {
		c.token = cache.Result{}
		return refusal.New(brokerv1.ReasonNotSynced, "", "the role's identity changed during the request: try again")
	}
	return nil
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
