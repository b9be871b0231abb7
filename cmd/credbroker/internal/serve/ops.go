package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/credbroker/credbroker/internal/connlimit"
	"github.com/credbroker/credbroker/internal/httpserve"
	"github.com/credbroker/credbroker/internal/refusal"
)

// maxOpsConnections is many times what probes and scrapes need.
const maxOpsConnections = 256

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// metricsHandler has a timeout, which also buffers the reply. A client that does not read then holds no slot.
func metricsHandler(metrics prometheus.Gatherer) http.Handler {
	return promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 8, Timeout: 30 * time.Second})
}

// serveOps serves probes and metrics until ctx ends. They have a plain port of their
// own because a kubelet has no client certificate, so they name no tenant.
func serveOps(ctx context.Context, address string, ready func(context.Context) error, metrics prometheus.Gatherer, log *slog.Logger) error {
	if address == "" {
		return nil
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metricsHandler(metrics))
	mux.Handle("GET /healthz", httpserve.Probe(nil))
	mux.Handle("GET /readyz", httpserve.Probe(func(ctx context.Context) error {
		if err := ready(ctx); err != nil {
			return errors.New(string(refusal.From(err).Reason))
		}
		return nil
	}))

	l, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--ops-listen: %w", err)
	}
	log.Info("serving probes and metrics", "ops_address", l.Addr().String())
	ops := &http.Server{Handler: mux, MaxHeaderBytes: 8 << 10, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug)}
	return httpserve.Until(ctx, ops, connlimit.Listen(l, connlimit.NewPool(maxOpsConnections, 5, nil)), 0)
}
