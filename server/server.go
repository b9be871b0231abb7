// Package server is the broker as a whole: its options, and its listeners.
//
// Each listener is a transport for the one path to a token, which is in internal/broker.
package server

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/connlimit"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/inventory"
	"github.com/credbroker/credbroker/server/internal/broker"
	"github.com/credbroker/credbroker/server/internal/grpcapi"
	"github.com/credbroker/credbroker/server/internal/podauth"
	"github.com/credbroker/credbroker/server/internal/status"
	"github.com/credbroker/credbroker/server/internal/tokens"
)

// maxUses bounds the pairs of a namespace and a credential that a replica remembers.
const maxUses = 300_000

// strangersPlaces bounds, for all listeners together, the connections that have shown no certificate.
// A place stands for about 60 KiB.
const strangersPlaces = 3000

// Server is one replica. It keeps nothing that another needs.
type Server struct {
	options   Options
	broker    *broker.Broker
	tokens    *tokens.Source
	uses      *status.Table
	accounts  *podauth.Accounts
	grpc      *grpcapi.API
	strangers *connlimit.Pool
}

// New returns a Server that decides with r and writes its audit log to auditSink.
// The caller must Close it.
func New(r *resolver.Resolver, auditSink io.Writer, options Options) (*Server, error) {
	if r == nil || auditSink == nil {
		return nil, errors.New("a server needs a resolver and an audit sink")
	}
	o, err := options.complete()
	if err != nil {
		return nil, err
	}
	s := &Server{options: o, uses: status.NewTable(maxUses, r)}
	evictions := promauto.With(o.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "credbroker_connections_evicted_total", Help: "Connections closed to make room for others.",
	})
	s.strangers = connlimit.NewPool(strangersPlaces, 30, evictions.Inc)
	s.tokens = tokens.New(tokens.Config{
		Resolver: r, Transport: o.Transport, AWS: o.AWS, AzureFederatedTokenFile: o.AzureFederatedTokenFile, CacheEntries: o.Limits.CacheEntries,
		Logger: o.Logger, Metrics: o.Metrics, Tracing: o.Tracing,
	})
	s.broker = broker.New(broker.Config{
		Resolver: r, Tokens: s.tokens, Uses: s.uses, Audit: auditSink, Logger: o.Logger, Metrics: o.Metrics,
		Rates: broker.Rates{
			Requests: o.Limits.RequestRate, PodTokens: o.Limits.PodRequestRate, Fetches: o.Limits.FetchRate, ConsistentReads: o.Limits.ConsistentReadRate,
		},
	})
	s.accounts = podauth.New(podauth.Config{
		Cluster: o.Cluster, TrustDomain: o.TrustDomain, MaxStaleness: o.MaxStaleness, Resolver: r, Logger: o.Logger, Metrics: o.Metrics,
	})
	s.grpc = grpcapi.New(grpcapi.Config{
		Broker: s.broker, Tokens: s.tokens, Uses: s.uses, Accounts: s.accounts,
		Connections: connlimit.NewPool(o.Limits.Connections, 35, evictions.Inc), Streams: o.Limits.Streams, ConnectionAge: o.Limits.ConnectionAge,
		Logger: o.Logger, Metrics: o.Metrics, Tracing: o.Tracing,
	})
	if o.Metrics != nil {
		o.Metrics.MustRegister(s.uses.Collector())
	}
	return s, nil
}

// Close ends the background work and the audit log. Call it once serving has ended.
func (s *Server) Close() {
	s.tokens.Close()
	s.broker.Close()
	(&http.Client{Transport: s.options.Transport}).CloseIdleConnections()
}

// Ready returns why the server should get no traffic, or nil. It never depends on a cloud.
func (s *Server) Ready(ctx context.Context) error { return s.broker.Ready(ctx) }

// MarkUnready makes Ready fail from now on. Serving goes on, so that a load balancer
// has time to notice before connections end.
func (s *Server) MarkUnready() { s.broker.MarkUnready() }

// Credentials yields every credential with its status, as ListCredentials would give it to a caller
// that may see everything. The error is NOT_SYNCED.
func (s *Server) Credentials(ctx context.Context) (iter.Seq2[inventory.Credential, *brokerv1.CredentialStatus], error) {
	return s.uses.All(ctx)
}
