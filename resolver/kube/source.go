package kube

import (
	"context"
	"math/rand/v2"
	"time"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/credbroker/credbroker/resolver/object"
)

const (
	// A proxy can drop a watch silently while other requests get through. So
	// each is asked to end within twice watchDuration, and is cut off if it does not.
	watchDuration = time.Minute
	watchGrace    = 15 * time.Second
)

// source is what a feed's reflector lists and watches.
type source struct {
	cache.ListWatch
	feed *feed
	from collection
}

func (f *feed) source(from collection) *source {
	s := &source{feed: f, from: from}
	s.ListWithContextFunc, s.WatchFuncWithContext = s.list, s.watch
	return s
}

// IsWatchListSemanticsUnSupported keeps the reflector from streaming a list, which
// it would collect unparsed.
func (*source) IsWatchListSemanticsUnSupported() bool { return true }

// list ignores the reflector's resource version, with which the API server would not
// page, and could answer with an older state than the feed has seen.
func (s *source) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &listing{quota: newQuota()}
	version, err := s.from.each(ctx, func(item metav1.Object) {
		all.objects = append(all.objects, all.quota.admit(s.feed.parse(item)))
	})
	if err != nil {
		return nil, err
	}
	return &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: version}, Items: []runtime.Object{all}}, nil
}

// watch records in the feed's health that a watch is open.
func (s *source) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	life := watchDuration + rand.N(watchDuration)
	opts.TimeoutSeconds = new(int64(life.Seconds()))
	watchCtx, cancel := context.WithTimeout(ctx, life+watchGrace)
	w, err := s.from.watch(watchCtx, opts)
	if err != nil {
		cancel()
		if ctx.Err() == nil {
			s.feed.fail(err) // The reflector retries some failures without returning them.
		}
		return nil, err
	}
	s.feed.watchingSince.Store(int64(now()))
	return &openWatch{w, func() {
		s.feed.watchingSince.Store(0)
		cancel()
	}}, nil
}

type openWatch struct {
	watch.Interface
	stopped func()
}

func (w *openWatch) Stop() {
	w.Interface.Stop()
	w.stopped()
}

// listing carries a whole parsed list through a reflector, as its one item.
type listing struct {
	objects []*object.Object
	quota   *quota
}

func (*listing) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (l *listing) DeepCopyObject() runtime.Object { return l } // Only the feed reads it.
