package throttle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/internal/limit"
)

// Each namespace's share is enough to create vaults as fast as ARM allows.
const (
	// A unit of work is a reconcile, a read of the API server, or bytesPerUnit of what either decodes.
	unitsPerSecond, unitBurst = 200, 4000
	bytesPerUnit              = 8 << 10
	// concurrentReads bounds the memory of objects that are being decoded.
	concurrentReads = 2
	readTimeout     = 30 * time.Second

	eventsPerSecond, eventBurst = 10, 2000
)

// ErrReadLater is the error of a read that was not made.
var ErrReadLater = errors.New("the namespace has used up its share of reads")

// Namespaces gives each namespace a share of the reconciler's work and events.
type Namespaces struct {
	work, events *limit.Rate[string]
	reading      *limit.Rate[string] // the reads in work, without the reconciles that are reserved ahead
	reads        *limit.Semaphore
}

// NewNamespaces returns shares that are all unused.
func NewNamespaces() *Namespaces {
	return &Namespaces{
		work:    limit.NewRate[string](unitsPerSecond, unitBurst),
		reading: limit.NewRate[string](unitsPerSecond, unitBurst),
		events:  limit.NewRate[string](eventsPerSecond, eventBurst),
		reads:   limit.NewSemaphore(concurrentReads),
	}
}

// ReserveReconcile returns when a reconcile that reads an object of this size may start.
func (n *Namespaces) ReserveReconcile(namespace string, bytes int) time.Time {
	n.work.Spend(namespace, bytes/bytesPerUnit)
	return time.Now().Add(reserve(n.work, namespace))
}

// reserve takes a token in advance, however long the wait for it is.
func reserve(rate *limit.Rate[string], key string) time.Duration {
	wait, _ := rate.Reserve(key, math.MaxInt64)
	return wait
}

// Reader returns a reader whose Get counts towards the namespace's work, and so delays its later reconciles.
func (n *Namespaces) Reader(next kube.Reader) kube.Reader { return reader{next, n, false} }

// LimitedReader is Reader, but its Get returns ErrReadLater while the namespace's reads are past its
// share. An object's size is known only once it has been read, so it cannot be reserved in advance.
func (n *Namespaces) LimitedReader(next kube.Reader) kube.Reader { return reader{next, n, true} }

type reader struct {
	kube.Reader
	namespaces *Namespaces
	limited    bool
}

func (r reader) Get(ctx context.Context, key kube.ObjectKey, object kube.Object, options ...kube.GetOption) error {
	namespace := cmp.Or(key.Namespace, key.Name) // It may be a Namespace.
	release, err := r.namespaces.reads.Acquire(ctx, namespace)
	if err != nil {
		return err
	}
	defer release()
	if r.limited && r.namespaces.reading.IsEmpty(namespace) {
		return ErrReadLater
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err = r.Reader.Get(ctx, key, object, options...)
	encoded, _ := json.Marshal(object) // It was decoded from the API, so it can be encoded.
	units := 1 + len(encoded)/bytesPerUnit
	r.namespaces.work.Spend(namespace, units)
	r.namespaces.reading.Spend(namespace, units)
	return err
}

// Recorder returns a recorder that drops the events past a namespace's share.
func (n *Namespaces) Recorder(next events.EventRecorder) events.EventRecorder {
	return recorder{next, n}
}

type recorder struct {
	events.EventRecorder
	namespaces *Namespaces
}

func (r recorder) Eventf(regarding, related runtime.Object, kind, reason, action, note string, args ...any) {
	if r.namespaces.events.Allow(regarding.(kube.Object).GetNamespace()) {
		r.EventRecorder.Eventf(regarding, related, kind, reason, action, note, args...)
	}
}
