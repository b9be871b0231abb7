package kube

import (
	"context"
	"math"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/resolver/object"
)

// feed keeps one scope of one kind current in the catalog. It is
// the store of a reflector, so that no unparsed copy of an object is kept.
type feed struct {
	reader *Reader
	kind   *kind
	name   string
	health

	storing sync.Mutex // guards quota, and this feed's writes to the catalog
	quota   *quota
}

func newFeed(r *Reader, k *kind, s scope) *feed {
	f := &feed{reader: r, kind: k, name: s.describe(k.name), quota: newQuota()}
	f.confirmed.Store(int64(now()))
	return f
}

// run retries until ctx ends, or a custom resource is no longer served.
func (f *feed) run(ctx context.Context, from collection) error {
	pause := retry.Backoff{Min: 200 * time.Millisecond, Max: 2 * f.reader.heartbeatInterval()}
	// The reflector retries a watch by itself, by default up to 30 s apart.
	ofWatch := &wait.Backoff{Duration: pause.Min, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: pause.Max}
	reflector := cache.NewReflectorWithOptions(f.source(from), nil, f,
		cache.ReflectorOptions{Name: f.name, TypeDescription: f.kind.name, Backoff: ofWatch})
	for {
		started := now()
		err := reflector.ListAndWatchWithContext(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case apierrors.IsNotFound(err) && f.kind.isCustom():
			return err
		case err != nil:
			f.fail(err)
		case now()-started > watchDuration:
			pause.Reset()
		}
		if !retry.Sleep(ctx, pause.Next(0)) {
			return ctx.Err()
		}
	}
}

// parse returns item as the next version of what the catalog holds.
func (f *feed) parse(item metav1.Object) *object.Object {
	o := f.kind.parse(item)
	o.Follow(f.reader.cached(o.Key))
	return o
}

// Add implements cache.ReflectorStore.
func (f *feed) Add(item any) error { return f.Update(item) }

// Update implements cache.ReflectorStore.
func (f *feed) Update(item any) error {
	f.storing.Lock()
	defer f.storing.Unlock()
	o := f.quota.admit(f.parse(item.(metav1.Object)))
	f.publish(o.Key, o)
	return nil
}

// Delete implements cache.ReflectorStore.
func (f *feed) Delete(item any) error {
	f.storing.Lock()
	defer f.storing.Unlock()
	gone := item.(metav1.Object)
	key := object.Key{Kind: f.kind.name, Namespace: gone.GetNamespace(), Name: gone.GetName()}
	f.quota.remove(key)
	f.publish(key, nil)
	return nil
}

// Replace implements cache.ReflectorStore.
func (f *feed) Replace(items []any, _ string) error {
	f.replace(items[0].(*listing))
	return nil
}

// Resync implements cache.ReflectorStore.
func (f *feed) Resync() error { return nil }

// replace removes only after it has added, so nothing that exists looks absent.
func (f *feed) replace(listed *listing) {
	f.storing.Lock()
	defer f.storing.Unlock()
	for _, o := range listed.objects {
		f.publish(o.Key, o)
	}
	for key := range f.quota.sizes {
		if _, exists := listed.quota.sizes[key]; !exists {
			f.publish(key, nil)
		}
	}
	f.quota = listed.quota
	f.confirm(now())
}

// publish compares the content even of equal versions: after a restore of etcd, a
// resourceVersion is used a second time.
func (f *feed) publish(key object.Key, o *object.Object) {
	old := f.reader.cached(key)
	same := equivalent(old, o)
	if same && old.Version == o.Version {
		return
	}
	changed := f.reader.catalog.Set(key, o)
	if !same {
		f.reader.watchers.Notify(changed)
	}
}

// equivalent reports whether two versions of an object differ only in fields that the broker does
// not read, such as their status. Secrets are compared by address, because they are parsed lazily
// while other goroutines read them. A Secret whose data is unchanged is reused, so it keeps its
// address.
func equivalent(a, b *object.Object) bool {
	if a == nil || b == nil || a.Secret != b.Secret {
		return false
	}
	sameVersion := *b
	sameVersion.Version, sameVersion.Planned = a.Version, a.Planned
	return reflect.DeepEqual(a, &sameVersion)
}
