package proxy

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

// rewatchAfter is the least pause between a refusal and the next watch. Requests
// go straight to the broker meanwhile, so none waits for it.
const rewatchAfter = 5 * time.Second

// follower keeps one target's token at hand, since some SDKs wait only a second.
type follower struct {
	broker *client.Client
	target *brokerv1.Target
	log    *slog.Logger

	config atomic.Pointer[brokerv1.GetClientConfigResponse] // nil until known
	latest atomic.Pointer[client.Token]                     // nil after a refusal
}

func newFollower(broker *client.Client, target *brokerv1.Target, log *slog.Logger) *follower {
	return &follower{broker: broker, target: proto.CloneOf(target), log: log}
}

func (f *follower) run(ctx context.Context) {
	var logged string
	for {
		err := f.watch(ctx)
		hadToken := f.latest.Swap(nil) != nil
		if ctx.Err() != nil {
			return
		}
		if hadToken || err.Error() != logged {
			f.log.Error("no token to serve", "error", err)
			logged = err.Error()
		}
		select {
		case <-time.After(rewatchAfter + rand.N(rewatchAfter)):
		case <-ctx.Done():
			return
		}
	}
}

// watch always ends in an error.
func (f *follower) watch(ctx context.Context) error {
	// A watch would wait in silence, and a wrong CA should reach the log soon.
	preflight, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	config, err := f.broker.ClientConfig(preflight, f.target)
	if err != nil {
		return err
	}
	f.config.Store(config)
	var token *client.Token
	for token, err = range f.broker.Watch(ctx, f.target, nil) {
		if err == nil {
			f.latest.Store(token)
			f.log.Info("token ready", "token", token)
		}
	}
	return err
}

// token returns the followed token. Without one that has a minute left it asks
// the broker, whose answer is either a token or the reason for the SDK to show.
func (f *follower) token(ctx context.Context) (*client.Token, error) {
	if t := f.latest.Load(); t != nil && (t.ExpiresAt.IsZero() || time.Until(t.ExpiresAt) >= time.Minute) {
		return t, nil
	}
	return f.broker.Token(ctx, f.target, nil)
}
