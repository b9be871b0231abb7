package keyvault

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/kubecache"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/throttle"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

// errStale ends a reconcile whose inputs changed while it ran.
var errStale = errors.New("the object changed during the reconcile")

// cluster is the ways to reach Kubernetes.
type cluster struct {
	client    kube.Client // reads from the cache
	apiServer kube.Reader
	inputs    kube.Reader // for the objects that a spec names; may return throttle.ErrReadLater
}

type reconciler struct {
	cluster
	options     Options
	clusterName string // the option, or its default
	events      events.EventRecorder
	kit         *kit.Kit

	budgets         *throttle.Budgets
	namespaces      *throttle.Namespaces
	workers         *limit.Semaphore // by namespace
	largeWorkers    *limit.Semaphore // by namespace
	allLargeWorkers *limit.Semaphore // one key for all
	vaultLocks      *limit.Semaphore // by vault, and by namespace and vault
	recoveries      *cache.Expiring  // the vaults that Azure may be recovering
	states          sync.Map         // types.NamespacedName to *objectState
}

// Reconcile does the work if the namespace's share allows it now, and otherwise says when to come back.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	name := request.NamespacedName
	cached := &v1alpha1.KeyVault{}
	if err := r.client.Get(ctx, name, cached); err != nil {
		r.forget(name)
		return reconcile.Result{}, kube.IgnoreNotFound(err)
	}
	stored, _ := r.states.LoadOrStore(name, newObjectState(cached.UID))
	state, size := stored.(*objectState), kubecache.StubSize(cached)

	if state.startAt.IsZero() {
		state.startAt = r.namespaces.ReserveReconcile(name.Namespace, size)
	}
	if delay := time.Until(state.startAt); delay > 0 {
		return reconcile.Result{RequeueAfter: delay}, nil
	}
	workers := r.workers
	if size > largeObjectBytes {
		workers = r.largeWorkers
	}
	release, ok := workers.TryAcquire(name.Namespace)
	if !ok {
		return reconcile.Result{RequeueAfter: state.busy.Next(0)}, nil
	}
	defer release()
	if size > largeObjectBytes {
		// Waiting serves the namespaces in order, and holds only one worker for each.
		release, err := r.allLargeWorkers.Acquire(ctx, "")
		if err != nil {
			return reconcile.Result{}, err
		}
		defer release()
	}
	state.startAt = time.Time{}

	delay, err := r.reconcile(ctx, cached, state)
	switch {
	case apierrors.IsNotFound(err):
		r.forget(name)
	case err != nil && ctx.Err() == nil:
		// The status cannot show this, so the metric and the log must.
		failed := outcome{ready: vault.KubernetesUnavailable.Because("%v", err)}
		state.countAs(failed.ready)
		log.FromContext(ctx).Info("cannot read or update the object", "error", failed.ready.Message)
		delay = state.requeueDelay(failed, nil, r.options.SyncPeriod)
	}
	return reconcile.Result{RequeueAfter: delay}, nil
}

// reconcile returns when to reconcile again. It returns an error only if the status could not
// record that error.
func (r *reconciler) reconcile(ctx context.Context, cached *v1alpha1.KeyVault, state *objectState) (time.Duration, error) {
	kv, err := r.load(ctx, cached, state)
	if err != nil {
		return 0, err
	}
	defer func() { state.version = kv.ResourceVersion }()

	o := newObject(r.cluster, kv)
	result, err := (&reconciliation{reconciler: r, object: o, state: state}).run(ctx)
	switch {
	case ctx.Err() != nil:
		return 0, nil
	case result.released:
		state.countAs(v1alpha1.Condition{})
		return 0, o.clearReady(ctx)
	case errors.Is(err, throttle.ErrReadLater):
		result = outcome{after: state.busy.Next(0)}
	case errors.Is(err, errStale), apierrors.IsConflict(err):
		result = state.staleOutcome("The object, its group or its Namespace keeps changing, or the reconciler's watch of it has stalled.")
	case err != nil:
		result.ready = readyFromError(err)
	}
	if result.after == 0 {
		state.stale.Reset()
		state.busy.Reset()
	}
	before := readyOf(kv)
	if result.ready.Reason != "" {
		o.setReady(result.ready)
	}
	if err := o.updateStatus(ctx); err != nil {
		return 0, err
	}
	ready := readyOf(kv)
	if ready.Reason != before.Reason {
		state.failed.Reset()
		log.FromContext(ctx).Info("ready changed", "reason", ready.Reason, "severity", ready.Severity, "message", ready.Message)
	}
	// A stored status counts only until the first result, and cannot add series to the metric.
	if _, own := vault.Severities[vault.Reason(ready.Reason)]; result.ready.Reason != "" || state.counted == nil && own {
		state.countAs(ready)
	}
	return state.requeueDelay(result, err, r.options.SyncPeriod), nil
}

// load returns the whole object, no older than the last reconcile left it.
func (r *reconciler) load(ctx context.Context, cached *v1alpha1.KeyVault, state *objectState) (*v1alpha1.KeyVault, error) {
	kv := cached
	if kubecache.StubSize(cached) > 0 || state.version != "" && state.version != cached.ResourceVersion {
		kv = &v1alpha1.KeyVault{}
		if err := r.apiServer.Get(ctx, kube.ObjectKeyFromObject(cached), kv); err != nil {
			return nil, err
		}
	}
	if state.uid != kv.UID {
		state.countAs(v1alpha1.Condition{})
		*state = *newObjectState(kv.UID)
	}
	return kv, nil
}

func (r *reconciler) forget(name types.NamespacedName) {
	if state, ok := r.states.LoadAndDelete(name); ok {
		state.(*objectState).countAs(v1alpha1.Condition{})
	}
}

func readyFromError(err error) v1alpha1.Condition {
	if ready, ok := kit.NotReady(err); ok {
		return ready
	}
	if failure, ok := errors.AsType[*azureError](err); ok {
		return failure.reason().Because("%v", failure)
	}
	if failure, ok := errors.AsType[configMapError](err); ok {
		return vault.WaitingForConfigMap.Because("%v", failure)
	}
	return vault.KubernetesUnavailable.Because("%v", err)
}
