package kube

import (
	"runtime/debug"
	"runtime/metrics"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credbroker/credbroker/resolver/object"
)

func (r *Reader) parseSecret(item metav1.Object) *object.Object {
	whole := item.(*corev1.Secret)
	r.discarded.Add(int64(whole.Size()))
	return object.NewSecret(item, whole.Data)
}

// releaseMemory returns the memory of discarded Secret data to the system. The runtime
// would keep it, so an idle broker's size would depend on other people's Secrets. Its cost follows the
// whole heap, so its threshold does too.
func (r *Reader) releaseMemory() {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	if r.discarded.Load() > max(4<<20, int64(heap[0].Value.Uint64()/4)) {
		r.discarded.Store(0)
		debug.FreeOSMemory()
	}
}

func (r *Reader) parseResource(item metav1.Object) *object.Object {
	whole := item.(*unstructured.Unstructured)
	o := r.opts.Kinds.NewResource(whole.GetKind(), whole, whole.Object["spec"])
	o.ReadStatus(whole.Object["status"])
	return o
}
