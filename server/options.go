package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/cloud"
	"github.com/credbroker/credbroker/server/internal/cloud/aws"
)

// Options are the optional parts of a Server.
type Options struct {
	// Logger logs fetches and failures, and at debug level every call. Nil
	// discards them.
	Logger *slog.Logger
	// Metrics is where metrics are registered. Nil means no metrics.
	Metrics prometheus.Registerer
	// Tracing receives a span for each call and each fetch. Nil means no traces.
	Tracing trace.TracerProvider

	// Transport carries the calls to the clouds. Nil means the network.
	Transport http.RoundTripper
	// AWS is the broker's own configuration: its credentials, the region whose STS
	// it calls, and any endpoint override. The zero value has no credentials, and
	// calls us-east-1.
	AWS awssdk.Config
	// AzureFederatedTokenFile holds the broker's own service account token. Empty
	// means that it has none.
	AzureFederatedTokenFile string

	// Cluster confirms who a pod is. Nil means that no pod can be a caller.
	Cluster Cluster
	// TrustDomain is in each pod's name, spiffe://TRUST-DOMAIN/ns/NAMESPACE/sa/NAME. Empty means
	// cluster.local.
	TrustDomain string
	// MaxStaleness is how long the Cluster's answers are reused while it cannot be reached. Zero means
	// resolver.DefaultMaxStaleness.
	MaxStaleness time.Duration

	Limits Limits
}

// Cluster is the API server. Its errors are client-go's.
type Cluster interface {
	ReviewToken(context.Context, *authenticationv1.TokenReview) (*authenticationv1.TokenReview, error)
	ServiceAccount(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error)
}

var trustDomainPattern = regexp.MustCompile(`^[a-z0-9._-]{1,255}$`)

// complete returns o with its defaults filled in.
func (o Options) complete() (_ Options, err error) {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.AWS.Region = cmp.Or(o.AWS.Region, "us-east-1")
	o.TrustDomain = cmp.Or(o.TrustDomain, "cluster.local")
	o.MaxStaleness = cmp.Or(o.MaxStaleness, resolver.DefaultMaxStaleness)
	o.Limits = o.Limits.withDefaults()
	if !trustDomainPattern.MatchString(o.TrustDomain) {
		return o, fmt.Errorf("--trust-domain: %q is not a name of lower-case letters, digits and ._-", o.TrustDomain)
	}
	if o.Transport == nil {
		o.Transport, err = cloud.NewTransport()
	}
	return o, cmp.Or(err, aws.CheckConfig(o.AWS))
}

// Limits bound what callers can make the broker do. A zero field means its value in
// DefaultLimits.
type Limits struct {
	// CacheEntries is how many tokens are kept. When the cache is full, the namespace with the most
	// tokens loses its least recently used token.
	CacheEntries int
	// FetchRate is how many calls to a cloud a caller may cause each second for one
	// namespace. It may spend 25 seconds' worth at once, as on a cold start.
	FetchRate float64
	// ConsistentReadRate is how many consistent reads a caller may make each second
	// for one namespace, or four times as many for all together. It may spend
	// 10 seconds' worth at once.
	ConsistentReadRate float64
	// RequestRate is how many requests of any sort a caller may make each second,
	// and at once. By default there is no limit.
	RequestRate float64
	// PodRequestRate is how many tokens a pod may get each second for one namespace.
	// It may spend a minute's worth at once.
	PodRequestRate float64
	// Streams is how many streams of any kind a caller may have open. All callers
	// together may have about twice as many.
	Streams int
	// Connections is how many connections callers may have, and one caller half as many.
	// Past it, the oldest connection of the caller with the most is closed.
	Connections int
	// ConnectionAge is when a connection is asked to move, which spreads callers
	// over new replicas and makes them prove their certificates again.
	ConnectionAge time.Duration
}

// DefaultLimits returns the limits that apply where none is set.
func DefaultLimits() Limits { return Limits{}.withDefaults() }

func (l Limits) withDefaults() Limits {
	l.CacheEntries = cmp.Or(l.CacheEntries, 120_000)
	l.FetchRate = cmp.Or(l.FetchRate, 100)
	l.ConsistentReadRate = cmp.Or(l.ConsistentReadRate, 50)
	l.PodRequestRate = cmp.Or(l.PodRequestRate, 50)
	l.Connections = cmp.Or(l.Connections, 8000)
	l.Streams = cmp.Or(l.Streams, 10_000)
	l.ConnectionAge = cmp.Or(l.ConnectionAge, 30*time.Minute)
	return l
}
