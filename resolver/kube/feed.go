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

// parse returns item as the next version of what the catalog holds. If nothing has changed it returns
// that same object, so that a second list does not double the memory. Equal versions are not enough:
// after a restore of etcd, a resourceVersion is used a second time.
func (f *feed) parse(item metav1.Object) *object.Object {
	o := f.kind.parse(item)
	old := f.reader.cached(o.Key)
	if o.Follow(old); old != nil && old.Version == o.Version && equivalent(old, o) {
		return old
	}
	return o
}

// store admits and publishes an item. The caller holds storing.
func (f *feed) store(item metav1.Object) {
	o := f.parse(item)
	f.quota.release(f.reader.cached(o.Key))
	f.publish(o.Key, f.quota.admit(o))
}

// Add implements cache.ReflectorStore.
func (f *feed) Add(item any) error { return f.Update(item) }

// Update implements cache.ReflectorStore.
func (f *feed) Update(item any) error {
	f.storing.Lock()
	defer f.storing.Unlock()
	f.store(item.(metav1.Object))
	return nil
}

// Delete implements cache.ReflectorStore.
func (f *feed) Delete(item any) error {
	f.storing.Lock()
	defer f.storing.Unlock()
	gone := item.(metav1.Object)
	key := object.Key{Kind: f.kind.name, Namespace: gone.GetNamespace(), Name: gone.GetName()}
	f.quota.release(f.reader.cached(key))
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
	gone := map[object.Key]bool{}
	known, _ := f.reader.catalog.List(context.Background(), f.kind.name) // A Catalog never fails.
	for _, o := range known {
		if owner, _ := f.reader.feedOf(o.Key); owner == f || len(f.kind.feeds) == 1 {
			gone[o.Key] = true
		}
	}
	for _, o := range listed.objects {
		f.publish(o.Key, o)
		delete(gone, o.Key)
	}
	for key := range gone {
		f.publish(key, nil)
	}
	f.quota = listed.quota
	f.confirm(now())
}

func (f *feed) publish(key object.Key, o *object.Object) {
	old := f.reader.cached(key)
	if changed := f.reader.catalog.Set(key, o); old != o && !equivalent(old, o) {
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
