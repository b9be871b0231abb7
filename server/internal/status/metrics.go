package status

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/resolver/inventory"
)

// maxScrapeWait is half of Prometheus's default time-out. A longer count is for the next scrape.
const maxScrapeWait = 5 * time.Second

var (
	credentialsMetric = prometheus.NewDesc("credbroker_credentials",
		"Credentials, by the state that this replica knows.", []string{"state"}, nil)
	expiryMetric = prometheus.NewDesc("credbroker_credential_certificate_expiry_timestamp_seconds",
		"When the first credential that is not disabled expires, by its certificate or its annotation, or +Inf.", nil, nil)
)

// Collector returns the metrics of the credentials, which are worked out when they are scraped.
func (t *Table) Collector() prometheus.Collector { return &collector{table: t} }

type collector struct {
	table *Table

	mu      sync.Mutex // guards the fields below
	counted []prometheus.Metric
	// nextAt bounds the work that scrapes can cause, since they need no certificate.
	nextAt   time.Time
	counting chan struct{} // closed when the count in progress ends, or nil
}

func (*collector) Describe(out chan<- *prometheus.Desc) {
	out <- credentialsMetric
	out <- expiryMetric
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	if ended := c.recountIfDue(); ended != nil {
		select {
		case <-ended:
		case <-time.After(maxScrapeWait):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, metric := range c.counted {
		out <- metric
	}
}

func (c *collector) recountIfDue() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counting == nil && (c.counted == nil || !time.Now().Before(c.nextAt)) {
		c.counting = make(chan struct{})
		go func() {
			counted, total := c.count()
			c.mu.Lock()
			defer c.mu.Unlock()
			close(c.counting)
			c.counted, c.nextAt, c.counting = counted, time.Now().Add(inventory.Interval(total)), nil
		}()
	}
	return c.counting
}

// count returns nothing while the objects cannot be read, since zero would mean that all is well.
func (c *collector) count() (metrics []prometheus.Metric, total int) {
	credentials, err := c.table.All(context.Background())
	if err != nil {
		return nil, 0
	}
	counts, firstExpiry := map[brokerv1.CredentialState]float64{}, math.Inf(1)
	for credential, status := range credentials {
		total++
		counts[status.GetState()]++
		if status.GetState() != credstatus.Disabled {
			firstExpiry = min(firstExpiry, ExpirySeconds(credential.ExpiresAt))
		}
	}
	metrics = []prometheus.Metric{prometheus.MustNewConstMetric(expiryMetric, prometheus.GaugeValue, firstExpiry)}
	for _, state := range credstatus.States {
		metrics = append(metrics, prometheus.MustNewConstMetric(credentialsMetric, prometheus.GaugeValue, counts[state], credstatus.Name(state)))
	}
	return metrics, total
}

// ExpirySeconds returns a time as a gauge's value. The zero time, for never, is +Inf.
func ExpirySeconds(expires time.Time) float64 {
	if expires.IsZero() {
		return math.Inf(1)
	}
	return float64(expires.Unix())
}
