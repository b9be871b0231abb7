package server

import (
	"context"
	"errors"
	"log/slog"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/tokenfile"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/aws"
	"github.com/credbroker/credbroker/server/internal/azure"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/outbound"
)

// The clouds, as the metrics name them.
const (
	cloudAzure = "azure"
	cloudAWS   = "aws"
)

// tokens gets the token for a plan, from the cache or from a cloud.
type tokens struct {
	cache         *cache.Cache
	azure         *azure.Minter
	aws           *aws.Minter
	reader        resolver.Reader
	tokenRequests *outbound.Limiter
	ownTokenFile  string
	closeIdle     func()

	log     *slog.Logger
	metrics *metrics
	uses    uses
	tracer  trace.Tracer
}

func newTokens(r *resolver.Resolver, m *metrics, u uses, options Options) (*tokens, error) {
	t := &tokens{
		reader: r.Reader(), tokenRequests: outbound.NewTokenRequestLimiter(),
		ownTokenFile: options.AzureFederatedTokenFile, closeIdle: func() {},
		log: options.Logger, metrics: m, uses: u, tracer: noop.Tracer{},
	}
	if options.Tracing != nil {
		t.tracer = options.Tracing.Tracer("github.com/credbroker/credbroker/server")
	}
	transport := options.Transport
	if transport == nil {
		network, err := outbound.NewTransport()
		if err != nil {
			return nil, err
		}
		transport, t.closeIdle = network, network.CloseIdleConnections
	}
	t.cache = cache.New(options.Limits.CacheEntries)
	t.azure = azure.NewMinter(r.Config().AzureCloud.AuthorityHost(), outbound.NewClient("Entra", transport, m.cloudCallObserver(cloudAzure)), t.assertion)
	t.aws = aws.NewMinter(options.AWS, outbound.NewClient("STS", transport, m.cloudCallObserver(cloudAWS)), t.assertion)
	return t, nil
}

func (t *tokens) close() {
	t.cache.Close()
	t.closeIdle()
}

// cached returns a plan's token if it is cached and needs no fetch or refresh. It does not allocate.
func (t *tokens) cached(p *plan.Plan, fresh cache.Freshness) (cache.Result, bool) {
	return t.cache.Peek(keyOf(p), fresh)
}

// get returns the token for p, the plan that origin resolved to. admit is as in cache.Request.
func (t *tokens) get(ctx context.Context, p *plan.Plan, origin *origin, fresh cache.Freshness, admit func() error) (cache.Result, error) {
	key := keyOf(p)
	return t.cache.Get(ctx, cache.Request{
		Key: key, Owner: concurrencyKeyOf(p), Freshness: fresh, Admit: admit,
		Fetch: func(ctx context.Context, attempt cache.Attempt) (*cache.Token, error) {
			return t.fetch(ctx, p, origin, attempt)
		},
		// The cache keeps Refresh after the request ends, so Refresh must not refer to p, which holds secrets.
		Refresh: func(ctx context.Context, attempt cache.Attempt) (*cache.Token, error) {
			current, err := origin.planFor(ctx, key)
			if err != nil {
				return nil, err
			}
			return t.fetch(ctx, current, origin, attempt)
		},
	})
}

func keyOf(p *plan.Plan) plan.Key {
	if p.Azure() != nil {
		return p.Azure().Key()
	}
	return p.AWS().Key()
}

func concurrencyKeyOf(p *plan.Plan) string {
	if p.Azure() != nil {
		return p.Azure().ConcurrencyKey
	}
	return p.AWS().ConcurrencyKey
}

// fetch gets a new token from a cloud. It fails with cache.ErrSuperseded if origin no longer resolves to p.
func (t *tokens) fetch(ctx context.Context, p *plan.Plan, origin *origin, attempt cache.Attempt) (*cache.Token, error) {
	ctx, span := t.tracer.Start(ctx, "fetch", trace.WithAttributes(attribute.String("credbroker.source", p.Identity().GetSource())))
	defer func() { span.End() }() // Deferred directly, End would record a panic's value.

	token, err := t.mint(outbound.WithPrecondition(ctx, origin.stillResolvesTo(keyOf(p))), p, origin, attempt)
	if err != nil {
		span.SetStatus(codes.Error, string(refusal.From(err).Reason))
	}
	if !errors.Is(err, cache.ErrSuperseded) {
		t.recordFetch(p, origin, attempt, token, err)
	}
	return token, err
}

func (t *tokens) mint(ctx context.Context, p *plan.Plan, origin *origin, attempt cache.Attempt) (*cache.Token, error) {
	if p.Azure() != nil {
		return t.azure.Mint(ctx, p.Azure(), attempt.Claims)
	}
	return t.aws.Mint(ctx, p.AWS(), attempt, func(ctx context.Context, link *plan.AWS, fresh cache.Freshness) (*cache.Token, error) {
		result, err := t.get(ctx, &plan.Plan{Credential: link}, origin, fresh, nil)
		return result.Token, err
	})
}

// recordFetch records and logs the result of every fetch, including a source role's. If err is nil,
// token is set.
func (t *tokens) recordFetch(p *plan.Plan, origin *origin, attempt cache.Attempt, token *cache.Token, err error) {
	t.uses.recordFetch(p, origin.namespace, attempt, token, err)
	id := p.Identity()
	log := t.log.With("namespace", origin.namespace, "source", id.GetSource(), "method", id.GetMethod().String(), "background", attempt.Background)
	if err == nil {
		log.Info("token fetched", "expires_at", token.ExpiresAt)
		return
	}
	failure := refusal.From(err)
	log.Warn("token not fetched", "reason", failure.Reason, "message", failure.Message, "cause", failure.Cause)
	if attempt.Background {
		cloud := cloudAWS
		if p.Azure() != nil {
			cloud = cloudAzure
		}
		t.metrics.refreshFailures.WithLabelValues(cloud).Inc()
	}
}

// assertion implements outbound.Assertions.
func (t *tokens) assertion(ctx context.Context, key string, f *plan.Federation) (token secret.Value, err error) {
	if f.IsBrokers() {
		return t.ownToken()
	}
	err = t.tokenRequests.Do(ctx, key, func(ctx context.Context) (err error) {
		token, err = t.reader.ServiceAccountToken(ctx, f)
		return err
	})
	return token, err
}

// ownToken reads the broker's own token each time, since the kubelet rotates it.
func (t *tokens) ownToken() (secret.Value, error) {
	if t.ownTokenFile == "" {
		return secret.Value{}, refusal.New(brokerv1.ReasonCredentialInvalid, "",
			"this credential is proved with the broker's own token, and the broker has none: set AZURE_FEDERATED_TOKEN_FILE on it")
	}
	token, err := tokenfile.Read(t.ownTokenFile)
	if err != nil {
		return token, refusal.New(brokerv1.ReasonCloudUnavailable, "",
			"the broker cannot read its own token: check its AZURE_FEDERATED_TOKEN_FILE").Because(err)
	}
	return token, nil
}

// describe says what a cloud must trust, without creating a token.
func (t *tokens) describe(ctx context.Context, f *plan.Federation) *brokerv1.Federation {
	if f == nil {
		return nil
	}
	out := &brokerv1.Federation{Subject: f.Subject(), Audiences: f.Audiences}
	if f.IsBrokers() {
		own, _ := t.ownToken() // Without the token, the issuer and the subject stay empty.
		out.Issuer, out.Subject = tokenfile.Names(own)
	} else {
		out.Issuer = t.reader.Issuer(ctx, f)
	}
	return out
}
