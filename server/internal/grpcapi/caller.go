package grpcapi

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/local"
	"google.golang.org/grpc/peer"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/connlimit"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/broker"
	"github.com/credbroker/credbroker/server/internal/status"
)

// ServeTLS serves the callers that creds verify. l's connections must be *connlimit.Conn.
func (a *API) ServeTLS(ctx context.Context, l net.Listener, creds credentials.TransportCredentials) error {
	return a.serveBroker(ctx, l, callerCredentials{creds, a, a.callerFromCertificate})
}

// ServeLocal is ServeTLS for a Unix socket, on which everybody is the caller with that name.
func (a *API) ServeLocal(ctx context.Context, l net.Listener, name string) error {
	named := func(credentials.AuthInfo) broker.Caller { return broker.Caller{Name: name, Access: resolver.Socket} }
	return a.serveBroker(ctx, l, callerCredentials{local.NewCredentials(), a, named})
}

// callerCredentials work out who is at the other end of a connection once, in its handshake.
type callerCredentials struct {
	credentials.TransportCredentials
	api      *API
	identify func(credentials.AuthInfo) broker.Caller
}

type callerInfo struct {
	credentials.AuthInfo
	caller broker.Caller
}

func (cc callerCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := cc.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		if !errors.Is(err, io.EOF) { // which is only a probe of the port
			cc.api.Logger.Info("handshake failed", "peer", raw.RemoteAddr().String(), "error", err)
		}
		return nil, nil, err
	}
	c := cc.identify(info)
	c.Address, c.LimitName = raw.RemoteAddr().String(), cc.api.Accounts.Resolver.LimitName(context.Background(), c.Name)
	limited := raw.(*connlimit.Conn)
	if c.Access != resolver.Enrolled { // An enrolled caller's certificate is always near its end.
		limited.Expires = c.Expires
	}
	limited.MoveTo(cc.api.Connections, c.LimitName)
	return countStreams(yieldingConn{conn}, holding{quota: cc.api.quotas.unfinished, caller: c.LimitName}), &callerInfo{info, c}, nil
}

func (a *API) callerFromCertificate(info credentials.AuthInfo) broker.Caller {
	tls, _ := info.(credentials.TLSInfo)
	if len(tls.State.VerifiedChains) == 0 {
		return nameless(errors.New("no client certificate was verified"))
	}
	chain := tls.State.VerifiedChains[0]
	name, err := mtls.CallerName(chain[0])
	if err != nil {
		return nameless(err)
	}
	firstToExpire := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	c := broker.Caller{Name: name, Access: resolver.Certificate, Expires: firstToExpire.NotAfter}
	if mtls.IsEnrolled(chain[0]) {
		c.Access, c.Serial, c.Verify = resolver.Enrolled, mtls.Serial(chain[0]), a.Accounts.VerifyEnrolled(chain[0])
	}
	return c
}

// nameless is a caller whose handshake succeeds, so that each call can say what is wrong with its certificate.
func nameless(cause error) broker.Caller {
	return broker.Caller{Verify: func(context.Context) error { return refusal.New(brokerv1.ReasonUnauthenticated, "", "%v", cause) }}
}

func callerOf(ctx context.Context) *broker.Caller {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(*callerInfo); ok {
			return &info.caller
		}
	}
	return new(nameless(errors.New("the connection has no client certificate")))
}

func newCallerExpiryGauge(connections *connlimit.Pool) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "credbroker_caller_certificate_expiry_timestamp_seconds",
		Help: "When the first certificate of a connected caller that has not enrolled expires, or +Inf.",
	}, func() float64 { return status.ExpirySeconds(connections.FirstExpiry()) })
}

// yieldingConn makes replies that are ready together share a write, which is the
// most expensive step of a request. gRPC flushes each reply of over 1,000 bytes at once.
// Yielding first lets the other handlers that one audit write released add their replies.
type yieldingConn struct{ net.Conn }

func (c yieldingConn) Write(p []byte) (int, error) {
	runtime.Gosched()
	return c.Conn.Write(p)
}
