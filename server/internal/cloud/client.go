package cloud

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/cloudhttp"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Network carries the calls to every cloud, and counts them.
type Network struct {
	transport http.RoundTripper
	calls     *prometheus.CounterVec
	seconds   *prometheus.HistogramVec
}

// NewNetwork returns a Network over transport. registry may be nil.
func NewNetwork(transport http.RoundTripper, registry prometheus.Registerer) *Network {
	with := promauto.With(registry)
	return &Network{
		transport: transport,
		calls:     with.NewCounterVec(prometheus.CounterOpts{Name: "credbroker_cloud_calls_total", Help: "Calls to the clouds, by result."}, []string{"cloud", "result"}),
		seconds:   with.NewHistogramVec(prometheus.HistogramOpts{Name: "credbroker_cloud_call_duration_seconds", Help: "How long calls to the clouds took."}, []string{"cloud"}),
	}
}

// Client makes the calls to one service of a cloud.
type Client struct {
	service   string
	transport http.RoundTripper
	limiter   *Limiter
	seconds   prometheus.Observer
	results   map[brokerv1.Reason]prometheus.Counter // "" is a success
}

// Client returns a Client with limits of its own. service is its name, for messages.
func (n *Network) Client(cloud plan.Cloud, service string) *Client {
	name := string(cloud)
	return &Client{
		service: service, transport: n.transport, limiter: newCloudLimiter(service), seconds: n.seconds.WithLabelValues(name),
		results: map[brokerv1.Reason]prometheus.Counter{
			"":                              n.calls.WithLabelValues(name, "ok"),
			brokerv1.ReasonCloudRefused:     n.calls.WithLabelValues(name, "refused"),
			brokerv1.ReasonCloudUnavailable: n.calls.WithLabelValues(name, "unavailable"),
		},
	}
}

// Call is Limiter.Do, with a new Exchange for the SDK to use.
func (c *Client) Call(ctx context.Context, key string, call func(context.Context, *Exchange) error) error {
	return c.limiter.Do(ctx, key, func(ctx context.Context) error {
		start := time.Now()
		err := call(ctx, &Exchange{client: c})
		var reason brokerv1.Reason
		if err != nil {
			reason = refusal.From(err).Reason
		}
		if result := c.results[reason]; result != nil { // Any other failure came before the cloud was called.
			result.Inc()
			c.seconds.Observe(time.Since(start).Seconds())
		}
		return err
	})
}

// NewTransport returns a transport for the clouds. Besides the system's CAs it
// trusts SSL_CERT_FILE, which Go would ignore on macOS, and AWS_CA_BUNDLE.
func NewTransport() (http.RoundTripper, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("reading the system's CAs: %w", err)
	}
	for _, variable := range []string{"SSL_CERT_FILE", "AWS_CA_BUNDLE"} {
		path := os.Getenv(variable)
		if path == "" {
			continue
		}
		bundle, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", variable, err)
		}
		if !roots.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("%s: %s holds no PEM certificate", variable, path)
		}
	}
	transport := cloudhttp.NewTransport()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	transport.MaxIdleConnsPerHost = 2 * callsPerKey
	// Without pings, every fetch would time out on one dead HTTP/2 connection.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: callTimeout, PingTimeout: callTimeout}
	return transport, nil
}
