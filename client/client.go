// Package client asks a credbroker for tokens. It imports neither Kubernetes nor
// a cloud SDK: azurecred and awscred put an SDK client on the broker.
//
// A broker that restarts, stalls or goes away should not be noticed, and a
// refusal always is. So every call waits for a broker that is not up, until its
// context ends or, if that has no deadline, for a minute. When the broker
// answers that it cannot help just now, a call tries again for a few seconds,
// never sooner than it was told to. A refusal returns at once.
package client

import (
	"context"
	"log/slog"

	"google.golang.org/grpc"

	"github.com/credbroker/credbroker/api/brokerv1"
)

// Options configure a Client.
type Options struct {
	// CAFile, CertFile and KeyFile are PEM files, required for HOST:PORT and
	// ignored for a Unix socket. They are read again for each new connection.
	CAFile, CertFile, KeyFile string
	// ServerName is the name in the broker's certificate. Empty means HOST.
	ServerName string
	// Logger hears what a caller cannot see: reloads, retries, and tokens that
	// stood in. Nil discards it.
	Logger *slog.Logger
	// DialOptions are applied after the client's own.
	DialOptions []grpc.DialOption
}

// Client is a connection to every replica of a broker. It is safe for concurrent
// use, and a process needs only one.
type Client struct {
	channel *channel
	held    *heldTokens
	log     *slog.Logger
}

// New returns a client of the broker at HOST:PORT or unix://PATH. It fails on a
// bad address or file, but does not connect: the broker need not be up.
func New(broker string, options Options) (*Client, error) {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	channel, err := newChannel(broker, options)
	if err != nil {
		return nil, err
	}
	return &Client{channel: channel, held: newHeldTokens(maxHeldTokens), log: options.Logger}, nil
}

// Close ends every call and watch.
func (c *Client) Close() error { return c.channel.close() }

// Token asks for the target's token. It is cheap enough to call on every
// reconcile. options may be nil.
//
// If the broker fails, or takes more than two seconds, the last token for the
// same target and options stands in for as long as it has a minute left. It never
// does after a refusal, nor for a request with consistent_read or claims, nor
// once its fingerprint has been rejected.
func (c *Client) Token(ctx context.Context, target *brokerv1.Target, options *brokerv1.TokenOptions) (*Token, error) {
	slot := c.held.slot(target, options)
	ask := func(ctx context.Context, broker brokerv1.BrokerServiceClient) (*Token, error) {
		reply, err := broker.GetToken(ctx, &brokerv1.GetTokenRequest{Target: target, Options: options})
		if err != nil {
			return nil, err
		}
		return newToken(target, reply.GetToken())
	}

	if token, resting := c.held.standIn(slot); token != nil {
		if resting && ctx.Err() == nil && !c.channel.isClosed() {
			return token, nil
		}
		fresh, err := attempt(ctx, c, standInTimeout(ctx), ask)
		if err == nil || err.final() {
			return c.settle(slot, target, fresh, err)
		}
		c.held.rest(slot, err.RetryAfter)
		// Look again, since another call may have met a refusal meanwhile.
		if token, _ := c.held.standIn(slot); token != nil {
			c.log.WarnContext(ctx, "the broker gave no token, using the last one", "token", token, "error", err)
			return token, nil
		}
	}
	fresh, err := retry(ctx, c, ask)
	return c.settle(slot, target, fresh, err)
}

// settle records the outcome of a request for a token.
func (c *Client) settle(slot *slot, target *brokerv1.Target, token *Token, err *Error) (*Token, error) {
	if err != nil {
		return nil, c.dropIfRefused(target, err)
	}
	c.held.keep(slot, token)
	return token, nil
}

func (c *Client) dropIfRefused(target *brokerv1.Target, err *Error) error {
	if err.Refused() {
		c.held.dropTarget(target)
	}
	return err
}

// ClientConfig returns the target's identity, and what an SDK client needs
// besides a token. It succeeds only if the credential works.
func (c *Client) ClientConfig(ctx context.Context, target *brokerv1.Target) (*brokerv1.GetClientConfigResponse, error) {
	reply, err := retry(ctx, c, func(ctx context.Context, broker brokerv1.BrokerServiceClient) (*brokerv1.GetClientConfigResponse, error) {
		return broker.GetClientConfig(ctx, &brokerv1.GetClientConfigRequest{Target: target})
	})
	if err != nil {
		return nil, c.dropIfRefused(target, err)
	}
	return reply, nil
}

// Explain returns each check that Token would make. A refusal is part of the
// reply, not an error.
func (c *Client) Explain(ctx context.Context, request *brokerv1.ExplainRequest) (*brokerv1.ExplainResponse, error) {
	reply, err := retry(ctx, c, func(ctx context.Context, broker brokerv1.BrokerServiceClient) (*brokerv1.ExplainResponse, error) {
		return broker.Explain(ctx, request)
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// WhoAmI returns the caller's name and the grants that name it.
func (c *Client) WhoAmI(ctx context.Context) (*brokerv1.WhoAmIResponse, error) {
	reply, err := retry(ctx, c, func(ctx context.Context, broker brokerv1.BrokerServiceClient) (*brokerv1.WhoAmIResponse, error) {
		return broker.WhoAmI(ctx, &brokerv1.WhoAmIRequest{})
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}
