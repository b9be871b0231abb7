package broker

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// metrics has only labels from closed lists: nothing that a tenant writes is one.
type metrics struct {
	requests          *prometheus.CounterVec
	streams           prometheus.Gauge
	unauditedRefusals prometheus.Counter

	// The series of every successful request, looked up once.
	succeeded map[Method]prometheus.Counter
	served    map[cache.Outcome]prometheus.Counter
}

// newMetrics starts every series at zero, so that an alert sees its first event.
func newMetrics(registry prometheus.Registerer, b *Broker) *metrics {
	with := promauto.With(registry)
	m := &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "credbroker_requests_total", Help: "Replies and stream messages, by RPC and by OK or the reason for refusing.",
		}, []string{"rpc", "reason"}),
		streams: with.NewGauge(prometheus.GaugeOpts{Name: "credbroker_streams", Help: "Open WatchToken streams."}),
		unauditedRefusals: with.NewCounter(prometheus.CounterOpts{
			Name: "credbroker_unaudited_refusals_total", Help: "Refusals left out of the audit log, since their caller had too many.",
		}),
		succeeded: map[Method]prometheus.Counter{},
		served:    map[cache.Outcome]prometheus.Counter{},
	}
	for method := range methods {
		m.succeeded[method] = m.requests.WithLabelValues(string(method), "OK")
		for _, reason := range brokerv1.Reasons() {
			m.requests.WithLabelValues(string(method), string(reason))
		}
	}
	results := with.NewCounterVec(prometheus.CounterOpts{Name: "credbroker_cache_results_total", Help: "Tokens served, by cache result."}, []string{"result"})
	for _, outcome := range []cache.Outcome{cache.Hit, cache.Stale, cache.Miss, cache.Forced} {
		m.served[outcome] = results.WithLabelValues(string(outcome))
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "credbroker_staleness_seconds", Help: "How long the source of objects has been out of reach, or 0."},
		func() float64 { return b.reader.Staleness().Seconds() })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "credbroker_ready", Help: "1 if this replica should get traffic, and otherwise 0."}, func() float64 {
		if b.Ready(context.Background()) != nil {
			return 0
		}
		return 1
	})
	return m
}

func (m *metrics) countSuccess(c *Call) {
	m.succeeded[c.Method].Inc()
	if c.token.Token != nil {
		m.served[c.token.Outcome].Inc()
	}
}
