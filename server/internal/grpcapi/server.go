// Package grpcapi is the broker's gRPC transport: its services, their middleware, and the limits on
// connections and on calls in progress.
package grpcapi

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"sync"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/connlimit"
	"github.com/credbroker/credbroker/server/internal/broker"
	"github.com/credbroker/credbroker/server/internal/podauth"
	"github.com/credbroker/credbroker/server/internal/status"
	"github.com/credbroker/credbroker/server/internal/tokens"
)

const (
	// DrainTimeout outlasts one call to a cloud, and fits in a pod's default grace.
	DrainTimeout = 15 * time.Second
	// MaxHeaderSize is low because each open stream keeps its headers.
	MaxHeaderSize = 8 << 10

	// maxRequestSize is several times the largest request that can be valid.
	maxRequestSize = 64 << 10
	// Workers keep their grown stacks, which saves a tenth of the CPU.
	streamWorkers = 64
)

// Config is what an API is made of. Only Metrics and Tracing may be nil.
type Config struct {
	Broker   *broker.Broker
	Tokens   *tokens.Source
	Uses     *status.Table
	Accounts *podauth.Accounts

	// Connections holds those of authenticated callers. The other two are as in server.Limits.
	Connections   *connlimit.Pool
	Streams       int
	ConnectionAge time.Duration

	Logger  *slog.Logger
	Metrics prometheus.Registerer
	Tracing trace.TracerProvider
}

// API serves gRPC, on any number of listeners.
type API struct {
	Config
	quotas      quotas
	grpcMetrics *grpcprom.ServerMetrics
}

// New returns an API that serves nothing yet.
func New(config Config) *API {
	a := &API{Config: config, quotas: newQuotas(config.Streams), grpcMetrics: grpcprom.NewServerMetrics()}
	if config.Metrics != nil {
		config.Metrics.MustRegister(a.grpcMetrics, newCallerExpiryGauge(config.Connections))
	}
	return a
}

// serveBroker serves every service but enrollment until ctx ends, and then drains.
func (a *API) serveBroker(ctx context.Context, l net.Listener, creds credentials.TransportCredentials) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	g := a.newServer(creds, a.Streams+maxCalls,
		grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time: time.Minute, Timeout: 20 * time.Second,
			// Without a grace, a stream would hold its connection for ever.
			MaxConnectionAge: a.ConnectionAge, MaxConnectionAgeGrace: time.Minute,
		}))
	services := chargingRegistrar{g, a}
	brokerv1.RegisterBrokerServiceServer(services, &brokerService{API: a, draining: ctx.Done()})
	brokerv1.RegisterStatusServiceServer(services, newStatusService(a))
	health := newHealth(a.Broker.Ready)
	grpc_health_v1.RegisterHealthServer(services, health)
	reflection.Register(services)
	wg.Go(func() { health.updateUntilDone(ctx) })
	return a.serveAndDrain(ctx, g, l)
}

// newServer returns a server with the options that every listener has.
func (a *API) newServer(creds credentials.TransportCredentials, streamsPerConnection int, options ...grpc.ServerOption) *grpc.Server {
	options = append(options,
		grpc.Creds(creds),
		grpc.MaxRecvMsgSize(maxRequestSize),
		grpc.MaxHeaderListSize(MaxHeaderSize),
		grpc.MaxConcurrentStreams(uint32(min(streamsPerConnection, math.MaxInt32))),
		// A window that grows would let a caller park megabytes in each stream.
		grpc.StaticStreamWindowSize(maxRequestSize),
		grpc.StaticConnWindowSize(1<<20),
		grpc.ConnectionTimeout(DrainTimeout),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)
	if a.Tracing != nil {
		options = append(options, grpc.StatsHandler(otelgrpc.NewServerHandler(
			otelgrpc.WithTracerProvider(a.Tracing), otelgrpc.WithPropagators(propagation.TraceContext{}))))
	}
	return grpc.NewServer(append(options, a.middleware()...)...)
}

// serveAndDrain serves until ctx ends, and then gives calls DrainTimeout to finish.
func (a *API) serveAndDrain(ctx context.Context, g *grpc.Server, l net.Listener) error {
	a.grpcMetrics.InitializeMetrics(g)
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	wg.Go(func() {
		<-ctx.Done()
		forceStop := time.AfterFunc(DrainTimeout, g.Stop)
		defer forceStop.Stop()
		g.GracefulStop()
	})
	if err := g.Serve(l); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
