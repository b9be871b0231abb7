// Package httpserve runs an HTTP server for as long as a context lasts.
package httpserve

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/credbroker/credbroker/internal/connlimit"
)

// Until serves on l until ctx ends, and then gives requests drain to finish. It sets the
// server's timeouts, protocols and ConnState.
func Until(ctx context.Context, server *http.Server, l net.Listener, drain time.Duration) error {
	server.ReadTimeout, server.WriteTimeout, server.IdleTimeout = 10*time.Second, time.Minute, time.Minute
	// HTTP/1.1 has one request at a time on a connection, so a limit on connections also bounds requests.
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)

	server.ConnState = connlimit.ConnState
	served := make(chan error, 1)
	go func() { served <- server.Serve(l) }()
	defer server.Close()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain)
	defer cancel()
	_ = server.Shutdown(draining) // Close ends what is left.
	<-served
	return nil
}

// Probe answers "ok" or, if check fails, 503 with its error, which anyone may read. A nil check passes.
func Probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if check != nil {
			if err := check(r.Context()); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	}
}
