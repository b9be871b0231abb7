// Package client asks a credbroker for tokens. It imports neither Kubernetes nor
// a cloud SDK: azurecred and awscred put an SDK client on the broker.
//
// The client hides restarts and outages of the broker, but never a refusal. If the
// broker is down, a call waits until its context ends, or for a minute if the context
// has no deadline. If the broker reports a temporary failure, a call retries for a
// few seconds, and never sooner than the broker asked. A refusal returns at once.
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
	// EnrollTokenFile replaces CertFile and KeyFile in a pod. It holds a projected
	// ServiceAccount token for the broker's enrollment audience, and is read again for
	// each enrollment. The client exchanges it for a certificate, which it renews in
	// the background until Close. The key stays in memory.
	EnrollTokenFile string
	// EnrollAddress is the HOST:PORT of the broker's enrollment listener. Empty means
	// the broker's host, with port 8444.
	EnrollAddress string
	// ServerName is the name in the broker's certificate. Empty means HOST.
	ServerName string
	// UseHTTPSProxy makes the client follow HTTPS_PROXY and NO_PROXY. By default it connects
	// directly, since those variables are usually set for the clouds.
	UseHTTPSProxy bool
	// Logger logs reloads, retries, failed renewals and each use of a fallback token.
	// Nil discards the log.
	Logger *slog.Logger
	// DialOptions are applied after the client's own, also to enrollment's connection.
	DialOptions []grpc.DialOption
}

// Client is a connection to every replica of a broker. It is safe for concurrent
// use, and a process needs only one.
type Client struct {
	channel *channel
	cache   *fallbackCache
	log     *slog.Logger
}

// New returns a client of the broker at HOST:PORT or unix://PATH. It fails on a
// bad address or file, but does not wait for a connection: the broker need not be up.
func New(broker string, options Options) (*Client, error) {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	if !options.UseHTTPSProxy {
		options.DialOptions = append([]grpc.DialOption{grpc.WithNoProxy()}, options.DialOptions...)
	}
	channel, err := newChannel(broker, options)
	if err != nil {
		return nil, err
	}
	return &Client{channel: channel, cache: newFallbackCache(maxFallbackTokens), log: options.Logger}, nil
}

// Close ends every call and watch.
func (c *Client) Close() error { return c.channel.close() }

// Token asks for the target's token. It is cheap enough to call on every
// reconcile. options may be nil.
//
// If the broker fails, or takes more than two seconds, Token falls back to the last
// token for the same target and options, provided that it has a minute left. There is
// no fallback after a refusal, for a request with consistent_read or claims, or to a
// token whose fingerprint has been rejected.
func (c *Client) Token(ctx context.Context, target *brokerv1.Target, options *brokerv1.TokenOptions) (*Token, error) {
	token, err := c.tokenOrFallback(ctx, target, options)
	return token, c.forgetIfRefused(target, err)
}

func (c *Client) tokenOrFallback(ctx context.Context, target *brokerv1.Target, options *brokerv1.TokenOptions) (*Token, error) {
	entry := c.cache.entry(target, options)
	getToken := func(ctx context.Context, conn *connection) (*Token, error) {
		reply, err := conn.GetToken(ctx, &brokerv1.GetTokenRequest{Target: target, Options: options})
		if err != nil {
			return nil, err
		}
		token, err := newToken(target, options, reply.GetToken())
		if err == nil {
			c.cache.store(entry, token)
		}
		return token, err
	}

	if token, retryDeferred := c.cache.fallback(entry); token != nil {
		if retryDeferred && ctx.Err() == nil && !c.channel.isClosed() {
			return token, nil
		}
		fresh, err := attempt(ctx, c, timeoutBeforeFallback(ctx), getToken)
		if err == nil {
			return fresh, nil
		}
		if err.final() {
			return nil, err
		}
		c.cache.deferRetry(entry, err.RetryAfter)
		// Read the cache again, since another call may have been refused meanwhile.
		if token, _ := c.cache.fallback(entry); token != nil {
			c.log.WarnContext(ctx, "the broker gave no token, using the last one", "token", token, "error", err)
			return token, nil
		}
	}
	return callWithRetry(ctx, c, getToken)
}

func (c *Client) forgetIfRefused(target *brokerv1.Target, err error) error {
	if err != nil && newError(err).Refused() {
		c.cache.removeTarget(target)
	}
	return err
}

// ClientConfig returns the target's identity, and what an SDK client needs
// besides a token. It succeeds only if the credential works.
func (c *Client) ClientConfig(ctx context.Context, target *brokerv1.Target) (*brokerv1.GetClientConfigResponse, error) {
	reply, err := callWithRetry(ctx, c, rpc((*connection).GetClientConfig, &brokerv1.GetClientConfigRequest{Target: target}))
	return reply, c.forgetIfRefused(target, err)
}

// Explain returns each check that Token would make. A refusal is part of the
// reply, not an error.
func (c *Client) Explain(ctx context.Context, request *brokerv1.ExplainRequest) (*brokerv1.ExplainResponse, error) {
	return callWithRetry(ctx, c, rpc((*connection).Explain, request))
}

// WhoAmI returns the caller's name and the grants that name it.
func (c *Client) WhoAmI(ctx context.Context) (*brokerv1.WhoAmIResponse, error) {
	return callWithRetry(ctx, c, rpc((*connection).WhoAmI, &brokerv1.WhoAmIRequest{}))
}

// ListCredentials returns one page of what one replica knows of the credentials. To ask
// every replica, make a Client for each one's address. It needs a grant with allowStatus.
func (c *Client) ListCredentials(ctx context.Context, request *brokerv1.ListCredentialsRequest) (*brokerv1.ListCredentialsResponse, error) {
	return callWithRetry(ctx, c, rpc((*connection).ListCredentials, request))
}

// ProbeCredential makes one replica get a target's token, which it does not return. It
// fails as Token would, and needs a grant with allowStatus.
func (c *Client) ProbeCredential(ctx context.Context, request *brokerv1.ProbeCredentialRequest) (*brokerv1.ProbeCredentialResponse, error) {
	return callWithRetry(ctx, c, rpc((*connection).ProbeCredential, request))
}
