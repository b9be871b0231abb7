package kube

import (
	"context"
	"fmt"
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/resolver/object"
)

const (
	// namespaceQuota is how many bytes are kept of one kind in one namespace. It holds
	// 2,000 credentials with a certificate chain each.
	namespaceQuota = 16 << 20
	// maxRefetches is how many objects a feed reads again in one heartbeatInterval.
	maxRefetches = 20
)

var overQuota = object.Problem{Message: fmt.Sprintf(
	"it is not kept, since its namespace is at the limit of %d MiB for objects of this kind: delete those that are not used", namespaceQuota>>20)}

// quota records how many bytes each namespace of a feed uses.
type quota struct {
	used    *limit.Quota
	refused map[object.Key]bool
}

func newQuota() *quota {
	return &quota{used: limit.NewQuota(namespaceQuota, math.MaxInt), refused: map[object.Key]bool{}}
}

// admit returns o or, if o's namespace is at its quota, an invalid object in o's place.
func (q *quota) admit(o *object.Object) *object.Object {
	if size := o.Size(); size > 0 && !q.used.Acquire(o.Key.Namespace, size) {
		q.refused[o.Key] = true
		return o.Shrink(overQuota)
	}
	return o
}

// release takes back what admit returned, or nil.
func (q *quota) release(o *object.Object) {
	if o == nil {
		return
	}
	if !q.refused[o.Key] {
		q.used.Release(o.Key.Namespace, o.Size())
	}
	delete(q.refused, o.Key)
}

// refetch reads again each refused object that now fits its quota. The watch will not deliver these
// objects, since they have not changed.
func (r *Reader) refetch(ctx context.Context) {
	for _, f := range r.feeds {
		for _, key := range f.refusedThatFit() {
			// After a failure, the next round tries again.
			if item, _ := r.read(ctx, f, key); item != nil {
				f.readmit(key, item)
			}
		}
	}
}

func (f *feed) refusedThatFit() (keys []object.Key) {
	f.storing.Lock()
	defer f.storing.Unlock()
	for key := range f.quota.refused { // in random order, so that namespaces share the reads
		if used, _ := f.quota.used.Held(key.Namespace); len(keys) < maxRefetches && used < namespaceQuota {
			keys = append(keys, key)
		}
	}
	return keys
}

// readmit stores item only if it is the version that the watch last brought.
func (f *feed) readmit(key object.Key, item metav1.Object) {
	f.storing.Lock()
	defer f.storing.Unlock()
	if known := f.reader.cached(key); known != nil && known.Version == item.GetResourceVersion() {
		f.store(item)
	}
}
