// Package proxy serves brokered tokens to cloud SDKs that know nothing of the
// broker, by the protocols that those SDKs already speak on loopback: AWS
// container credentials at /aws, and Azure App Service identity at /azure.
//
// A request never chooses the identity. The proxy has one target for each cloud,
// and keeps to the subscription or account of its first token.
package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/httpserve"
)

// Options configure the proxy.
type Options struct {
	// Address is the HOST:PORT that serves tokens. It must be on loopback.
	Address string
	// OpsAddress, if set, serves the probes, since a kubelet cannot reach loopback.
	OpsAddress string
	// AuthTokenFile holds the value that a request must present. It is created if it does not exist.
	AuthTokenFile string
	// Azure and AWS are the targets to serve. Nil leaves that cloud out.
	Azure, AWS *brokerv1.Target
}

// Run watches the targets and answers requests until ctx ends, and then returns nil. Neither an
// outage nor a refusal ends it.
func Run(ctx context.Context, broker *client.Client, options Options, log *slog.Logger) error {
	listener, err := listenOnLoopback(options.Address)
	if err != nil {
		return err
	}
	defer listener.Close()
	authToken, err := loadAuthToken(options.AuthTokenFile, log)
	if err != nil {
		return err
	}
	h := newHandler(broker, authToken, options, log)

	running, ctx := errgroup.WithContext(ctx)
	if options.OpsAddress != "" {
		ops, err := net.Listen("tcp", options.OpsAddress)
		if err != nil {
			return fmt.Errorf("--ops-listen: %w", err)
		}
		log.Info("probes listening", "ops_address", ops.Addr().String())
		running.Go(func() error { return serve(ctx, ops, probes(h), log) })
	}
	log.Info("proxy listening", "address", listener.Addr().String())
	running.Go(func() error { return serve(ctx, listener, h, log) })
	h.watchTargets(ctx)
	return running.Wait()
}

func listenOnLoopback(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || !isLoopback(host) {
		return nil, fmt.Errorf("the proxy speaks plain HTTP, so it listens only on loopback, as 127.0.0.1:PORT or [::1]:PORT, not on %q", address)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // A resolver could answer anything.
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

// serve answers requests until ctx ends. As a sidecar, the proxy stops after the program that it
// serves, so it waits for no request.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{Handler: handler, MaxHeaderBytes: 16 << 10, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn)}
	return httpserve.Until(ctx, server, listener, 0)
}

func probes(h *handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", httpserve.Probe(nil))
	mux.Handle("GET /startupz", httpserve.Probe(func(context.Context) error { return h.checkEach((*watcher).started) }))
	mux.Handle("GET /readyz", httpserve.Probe(func(context.Context) error { return h.checkEach((*watcher).ready) }))
	return mux
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && ip.IsLoopback())
}
