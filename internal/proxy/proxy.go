// Package proxy serves brokered tokens to cloud SDKs that know nothing of the
// broker, by the protocols that those SDKs already speak on loopback: AWS
// container credentials at /aws, and Azure App Service identity at /azure.
//
// A request never chooses the identity. The proxy has one target for each cloud,
// and keeps to the subscription or account of its first token.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

// Options configure a Proxy. At least one target is required.
type Options struct {
	// Azure and AWS are the targets to serve. Nil leaves that cloud out.
	Azure, AWS *brokerv1.Target
	// Logger logs new tokens, refusals and rejected requests. Nil discards the log.
	Logger *slog.Logger
}

// Proxy is a listening proxy.
type Proxy struct {
	listener net.Listener
	handler  *handler
}

// Listen opens address, which must be on loopback. A request must present the
// content of authTokenFile, which is created if it does not exist. The caller
// must go on to call Serve.
func Listen(broker *client.Client, address, authTokenFile string, options Options) (*Proxy, error) {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	switch azure, aws := options.Azure, options.AWS; {
	case azure == nil && aws == nil:
		return nil, errors.New("the proxy needs a target")
	case azure != nil && azure.GetAzure() == nil, aws != nil && aws.GetAws() == nil:
		return nil, errors.New("a target of the proxy is for the wrong cloud")
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || !isLoopback(host) {
		return nil, fmt.Errorf("the proxy speaks plain HTTP, so it listens only on loopback, as 127.0.0.1:PORT or [::1]:PORT, not on %q", address)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // A resolver could answer anything.
	}
	authToken, err := loadAuthToken(authTokenFile, options.Logger)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	return &Proxy{listener, newHandler(broker, authToken, options)}, nil
}

// Addr returns the address that the proxy listens on.
func (p *Proxy) Addr() net.Addr { return p.listener.Addr() }

// Ready returns nil if the proxy has a token for every target. Otherwise its error names
// the cloud and the reason, and nothing secret. It does not call the broker.
func (p *Proxy) Ready() error { return p.handler.ready() }

// Serve watches the targets and answers requests until ctx ends, and then returns
// nil. Neither an outage nor a refusal ends it.
func (p *Proxy) Serve(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	server := &http.Server{
		Handler:        p.handler,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(p.handler.log.Handler(), slog.LevelWarn),
	}
	running.Go(func() { p.handler.watchTargets(ctx) })
	running.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(grace) // Close ends the remaining requests.
		_ = server.Close()
	})
	if err := server.Serve(p.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && ip.IsLoopback())
}
