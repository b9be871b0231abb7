package kubecache

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/credbroker/credbroker/internal/kubelist"
)

// watchSeconds bounds how long a watch outlives its Role, since rights are checked only when it starts.
const watchSeconds = 60

// Configure sets a cache's transform and informers. If the cache is limited to some namespaces, a
// namespace that may not be listed is treated as empty, and is counted in forbidden.
func Configure(options *cache.Options, forbidden prometheus.Gauge) {
	namespaced := len(options.DefaultNamespaces) > 0
	options.DefaultTransform = func(item any) (any, error) { return trim(item), nil }
	options.NewInformer = func(from toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		_, isNamespace := kind.(*corev1.Namespace)
		s := &source{from: toolscache.ToListerWatcherWithContext(from), optional: namespaced && !isNamespace, forbiddenGauge: forbidden}
		s.ListWithContextFunc, s.WatchFuncWithContext = s.list, s.watch
		return toolscache.NewSharedIndexInformer(s, kind, resync, indexers)
	}
}

// A source is what one informer lists and watches.
type source struct {
	toolscache.ListWatch
	from     toolscache.ListerWatcherWithContext
	optional bool // the reconciler can run without it

	forbidden      atomic.Bool
	forbiddenGauge prometheus.Gauge
}

// IsWatchListSemanticsUnSupported makes the informer call list, and not stream the objects.
func (*source) IsWatchListSemanticsUnSupported() bool { return true }

// list returns no objects if listing is forbidden, so that the cache syncs and drops the objects
// that it can no longer watch. The informer's watch then fails and is logged, and the informer
// lists again later.
func (s *source) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &metainternal.List{}
	version, err := kubelist.Each(ctx, s.from.ListWithContext, func(item metav1.Object) {
		all.Items = append(all.Items, trim(item).(runtime.Object).DeepCopyObject()) // The copy frees the page.
	})
	all.ResourceVersion = version
	if apierrors.IsForbidden(err) && s.optional {
		s.setForbidden(true)
		return &metainternal.List{}, nil
	}
	return all, err
}

func (s *source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.TimeoutSeconds = new(watchSeconds + rand.Int64N(watchSeconds))
	w, err := s.from.WatchWithContext(ctx, options)
	if err == nil {
		s.setForbidden(false)
	}
	return w, err
}

func (s *source) setForbidden(forbidden bool) {
	switch was := s.forbidden.Swap(forbidden); {
	case forbidden && !was:
		s.forbiddenGauge.Inc()
	case was && !forbidden:
		s.forbiddenGauge.Dec()
	}
}
