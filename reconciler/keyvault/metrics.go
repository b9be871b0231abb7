package keyvault

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

// The metrics are in controller-runtime's registry, which is the one that a manager serves.
var (
	objects = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "credbroker_keyvault_objects",
		Help: "KeyVault objects by the reason and severity of their Ready condition.",
	}, []string{"reason", "severity"})

	forbiddenWatches = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "credbroker_keyvault_forbidden_watches",
		Help: "Pairs of a watched namespace and a kind that the reconciler may not list.",
	})

	operationsTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "credbroker_keyvault_operations_total",
		Help: "Writes to Azure.",
	}, []string{"operation", "result"})

	throttledTotal = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "credbroker_keyvault_throttled_total",
		Help: "Calls that Azure answered with 429.",
	})

	abandonedTotal = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "credbroker_keyvault_abandoned_total",
		Help: "Objects whose finalizer was removed although their vault could not be deleted.",
	})
)

// startCounters creates each series at zero, so that its first increase can be alerted on.
func startCounters() {
	for operation := range eventReasons {
		operationsTotal.WithLabelValues(string(operation), "ok")
		operationsTotal.WithLabelValues(string(operation), "error")
	}
}

func countOperation(operation vault.Action, err error) {
	result := "ok"
	if err != nil {
		result = "error"
	}
	operationsTotal.WithLabelValues(string(operation), result).Inc()
}

// countAs moves the object to the series of ready or, for the zero condition, to none.
func (s *objectState) countAs(ready v1alpha1.Condition) {
	if s.counted != nil {
		objects.WithLabelValues(s.counted...).Dec()
		s.counted = nil
	}
	if ready.Reason != "" {
		s.counted = []string{ready.Reason, string(ready.Severity)}
		objects.WithLabelValues(s.counted...).Inc()
	}
}
