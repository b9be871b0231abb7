// Package tokens gets a credential's token, from the cache or from its cloud, and keeps it fresh
// while the request that first asked for it is still allowed.
package tokens

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/cloud"
	"github.com/credbroker/credbroker/server/internal/cloud/aws"
	"github.com/credbroker/credbroker/server/internal/cloud/azure"
)

// Config is what a Source is made of. The fields are those of server.Options, with defaults filled in.
type Config struct {
	Resolver                *resolver.Resolver
	Transport               http.RoundTripper
	AWS                     awssdk.Config
	AzureFederatedTokenFile string
	CacheEntries            int

	Logger  *slog.Logger
	Metrics prometheus.Registerer
	Tracing trace.TracerProvider
}

// Source gets tokens. It is safe for concurrent use.
type Source struct {
	cache      *cache.Cache
	minters    map[plan.Cloud]cloud.Minter
	assertions *cloud.Assertions

	log             *slog.Logger
	tracer          trace.Tracer
	refreshFailures *prometheus.CounterVec
}

// New returns a Source, which the caller must Close.
func New(config Config) *Source {
	s := &Source{
		cache: cache.New(config.CacheEntries), assertions: cloud.NewAssertions(config.Resolver.Reader(), config.AzureFederatedTokenFile),
		log: config.Logger, tracer: noop.Tracer{},
	}
	if config.Tracing != nil {
		s.tracer = config.Tracing.Tracer("github.com/credbroker/credbroker/server")
	}
	network := cloud.NewNetwork(config.Transport, config.Metrics)
	s.minters = map[plan.Cloud]cloud.Minter{
		plan.CloudAzure: azure.NewMinter(config.Resolver.Config().AzureCloud, network, s.assertions),
		plan.CloudAWS:   aws.NewMinter(config.AWS, network, s.assertions),
	}

	with := promauto.With(config.Metrics)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "credbroker_cache_entries", Help: "Entries in the token cache."},
		func() float64 { return float64(s.cache.Len()) })
	s.refreshFailures = with.NewCounterVec(prometheus.CounterOpts{
		Name: "credbroker_refresh_failures_total", Help: "Background refreshes that failed.",
	}, []string{"cloud"})
	for name := range s.minters {
		s.refreshFailures.WithLabelValues(string(name))
	}
	return s
}

// Close ends every fetch, and waits for them.
func (s *Source) Close() { s.cache.Close() }

// Encoder returns what puts a plan's token on the wire.
func (s *Source) Encoder(p *plan.Plan) cloud.Encoder { return s.minterOf(p.Credential) }

func (s *Source) minterOf(c plan.Credential) cloud.Minter {
	if _, isLogin := c.(*plan.Login); isLogin {
		return cloud.LoginMinter{Minter: s.minters[c.Cloud()]}
	}
	return s.minters[c.Cloud()]
}

// DescribeFederation says what a cloud must trust, or returns nil if f is nil.
func (s *Source) DescribeFederation(ctx context.Context, f *plan.Federation) *brokerv1.Federation {
	return s.assertions.Describe(ctx, f)
}

// Trust returns what c's cloud must be told. It may call that cloud.
func (s *Source) Trust(ctx context.Context, c plan.Credential) ([]*brokerv1.Trust, error) {
	return s.minters[c.Cloud()].Trust(ctx, c)
}

// Cached returns c's token if it is cached and needs no fetch or refresh. It does not allocate.
func (s *Source) Cached(c plan.Credential, fresh cache.Freshness) (cache.Result, bool) {
	return s.cache.Peek(c.Key(), fresh)
}

// Get returns the token of c, which origin resolved to. admit is as in cache.Request.
// It fails with cache.ErrSuperseded if, after a long wait, origin no longer resolves to c.
func (s *Source) Get(ctx context.Context, c plan.Credential, origin *Origin, fresh cache.Freshness, admit func() error) (cache.Result, error) {
	key := c.Key()
	token, err := s.cache.Get(ctx, cache.Request{
		Key: key, Owner: c.Base().ConcurrencyKey, Freshness: fresh, Admit: admit,
		Fetch: func(ctx context.Context, attempt cache.Attempt) (*cache.Token, error) {
			return s.fetch(ctx, c, origin, attempt)
		},
		// The cache keeps Refresh after the request ends, so Refresh must not refer to c, which holds secrets.
		Refresh: func(ctx context.Context, attempt cache.Attempt) (*cache.Token, error) {
			current, err := origin.credential(ctx, key)
			if err != nil {
				return nil, err
			}
			return s.fetch(ctx, current, origin, attempt)
		},
	})
	if err == nil {
		err = origin.stillResolvesTo(key)(ctx)
	}
	if err != nil {
		return cache.Result{}, err
	}
	return token, nil
}

// fetch gets a new token from a cloud. It fails with cache.ErrSuperseded if origin no longer resolves to c.
func (s *Source) fetch(ctx context.Context, c plan.Credential, origin *Origin, attempt cache.Attempt) (*cache.Token, error) {
	ctx, span := s.tracer.Start(ctx, "fetch", trace.WithAttributes(attribute.String("credbroker.source", c.Base().Source)))
	defer func() { span.End() }() // Deferred directly, End would record a panic's value.

	cached := func(ctx context.Context, link plan.Credential, fresh cache.Freshness) (*cache.Token, error) {
		result, err := s.Get(ctx, link, origin, fresh, nil)
		return result.Token, err
	}
	token, err := s.minterOf(c).Mint(cloud.WithPrecondition(ctx, origin.stillResolvesTo(c.Key())), c, attempt, cached)

	log := s.log.With("namespace", origin.namespace, "source", c.Base().Source, "method", c.Base().Method.String(), "background", attempt.Background)
	if err == nil {
		log.Info("token fetched", "expires_at", token.ExpiresAt)
		return token, nil
	}
	failure := refusal.From(err)
	span.SetStatus(codes.Error, string(failure.Reason))
	if !errors.Is(err, cache.ErrSuperseded) {
		log.Warn("token not fetched", "reason", failure.Reason, "message", failure.Message, "cause", failure.Cause)
		if attempt.Background {
			s.refreshFailures.WithLabelValues(string(c.Cloud())).Inc()
		}
	}
	return nil, err
}
