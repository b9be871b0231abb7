package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/retry"
)

// watcher keeps one target's token ready, since some SDKs wait only a second.
type watcher struct {
	broker *client.Client
	target *brokerv1.Target
	cloud  string
	log    *slog.Logger
	pin    client.Pin // outlasts each watch

	config     atomic.Pointer[brokerv1.GetClientConfigResponse] // nil until known
	latest     atomic.Pointer[client.Token]                     // nil after a refusal
	lastReason atomic.Pointer[brokerv1.Reason]                  // why there may be no token
	wasRefused atomic.Bool
}

func newWatcher(broker *client.Client, target *brokerv1.Target, cloud string, log *slog.Logger) *watcher {
	w := &watcher{broker: broker, target: target, cloud: cloud, log: log.With("cloud", cloud)}
	w.lastReason.Store(new(reasonNoBroker))
	return w
}

func (w *watcher) run(ctx context.Context) {
	// Requests go straight to the broker during a pause, so none waits for it.
	backoff := retry.Backoff{Min: 5 * time.Second, Max: 5 * time.Second}
	var logged string
	for {
		err := w.watch(ctx)
		rejected := asRejection(err)
		w.lastReason.Store(&rejected.reason)
		if rejected.status != http.StatusServiceUnavailable {
			w.wasRefused.Store(true)
		}
		hadToken := w.latest.Swap(nil) != nil
		if ctx.Err() != nil {
			return
		}
		if hadToken || err.Error() != logged {
			w.log.Error("no token to serve", "error", err)
			logged = err.Error()
		}
		if !retry.Sleep(ctx, backoff.Next(0)) {
			return
		}
	}
}

// watch always ends in an error.
func (w *watcher) watch(ctx context.Context) error {
	// A watch retries without returning, so this call reports a wrong CA or address.
	preflight, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	config, err := w.broker.ClientConfig(preflight, w.target)
	if err != nil {
		return err
	}
	w.config.Store(config)
	for token, err := range w.broker.Watch(ctx, w.target, nil) {
		if err == nil {
			err = w.pin.Check(token.Identity)
		}
		if err != nil {
			return err
		}
		w.latest.Store(token)
		w.lastReason.Store(new(reasonNoBroker)) // Only an outage lets this token run out.
		w.log.Info("token ready", "token", token)
	}
	return errors.New("the watch ended")
}

// current returns the watched token if it has a minute left, and otherwise nil.
func (w *watcher) current() *client.Token {
	if t := w.latest.Load(); t != nil && (t.ExpiresAt.IsZero() || time.Until(t.ExpiresAt) >= time.Minute) {
		return t
	}
	return nil
}

// ready returns nil if there is a current token, and otherwise the reason. It leaves out the
// broker's message, since whoever can reach the pod can read a probe's reply.
func (w *watcher) ready() error {
	if w.current() != nil {
		return nil
	}
	return fmt.Errorf("no %s token: %s", w.cloud, *w.lastReason.Load())
}

// started is ready, except that a refusal will do. The program can then start, and show the reason.
func (w *watcher) started() error {
	if w.wasRefused.Load() {
		return nil
	}
	return w.ready()
}

// token returns the watched token if it is current. Otherwise it asks the broker, which returns
// either a token or a reason for the SDK to show.
func (w *watcher) token(ctx context.Context) (*client.Token, error) {
	if t := w.current(); t != nil {
		return t, nil
	}
	return w.fetch(ctx, nil)
}

func (w *watcher) fetch(ctx context.Context, options *brokerv1.TokenOptions) (*client.Token, error) {
	token, err := w.broker.Token(ctx, w.target, options)
	if err != nil {
		return nil, err
	}
	if err := w.pin.Check(token.Identity); err != nil {
		return nil, err
	}
	return token, nil
}
