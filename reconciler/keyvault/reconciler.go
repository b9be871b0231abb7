package keyvault

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
)

// Retries start at a second and double. They stop at a minute because a missing
// Secret or role assignment can only be polled for.
const firstRetry, longestRetry = time.Second, time.Minute

// errOvertaken ends a reconcile whose inputs changed under it.
var errOvertaken = errors.New("overtaken by another change")

type reconciler struct {
	options    Options
	cached     kube.Client
	apiServer  kube.Reader
	events     events.EventRecorder
	kit        *kit.Kit
	budgets    *budgets
	namespaces *seats
	vaults     *seats   // by lower-case ID
	memos      sync.Map // types.NamespacedName to *memo
}

// A memo is what one reconcile of an object leaves for the next. Losing it costs
// some calls or a wait, or leaves a vault undeleted, and never destroys one. The work
// queue gives it one user at a time.
type memo struct {
	uid       types.UID
	version   string // the newest resourceVersion seen
	counted   v1alpha1.Condition
	retry     time.Duration
	cacheWait time.Duration
	turn      turn
	notBefore time.Time // from Azure's Retry-After, which no event cuts short

	lastGrant       *kit.Azure // for when the namespace takes the Secret with it
	groupCredential *string
	untouched       bool      // no write can have left a vault in the recorded subscription
	mayLandUntil    time.Time // of a write that got no clear answer
	unpinOwed       bool      // the last attempt to unpin failed
	imposedTags     []string
}

// awaitCache says when to try again after being overtaken. The wait doubles, so
// that a watch that has stalled does not use up the identity's calls to Azure.
func (m *memo) awaitCache() time.Duration {
	m.cacheWait = min(max(2*m.cacheWait, 100*time.Millisecond), longestRetry)
	return m.cacheWait
}

// An outcome is how a reconcile ended.
type outcome struct {
	ready v1alpha1.Condition // zero: as it was
	after time.Duration      // when to come back; zero: as the severity suggests
	gone  bool               // the finalizer is off
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if !r.namespaces.take(request.Namespace, request.NamespacedName) {
		return reconcile.Result{}, nil
	}
	defer r.namespaces.leave(request.Namespace)
	kv, m, err := r.load(ctx, request.NamespacedName)
	if err != nil {
		if apierrors.IsNotFound(err) {
			r.forget(request.NamespacedName)
		}
		return reconcile.Result{}, kube.IgnoreNotFound(err)
	}
	defer func() { m.version = kv.ResourceVersion }()

	p := &pass{reconciler: r, memo: m, kv: kv, generation: kv.Generation, status: *kv.Status.DeepCopy()}
	result, err := p.run(ctx)
	switch {
	case result.gone, ctx.Err() != nil:
		return reconcile.Result{}, nil
	case errors.Is(err, errOvertaken), apierrors.IsConflict(err):
		result = outcome{after: m.awaitCache()}
	case err != nil:
		result.ready = explain(err)
	}
	if err := p.report(ctx, result.ready); err != nil {
		return reconcile.Result{}, kube.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: p.nextVisit(result, err)}, nil
}

// load returns an object that is no older than the last reconcile left it.
func (r *reconciler) load(ctx context.Context, name types.NamespacedName) (*v1alpha1.KeyVault, *memo, error) {
	kv := &v1alpha1.KeyVault{}
	if err := r.cached.Get(ctx, name, kv); err != nil {
		return nil, nil, err
	}
	stored, _ := r.memos.Load(name)
	m, known := stored.(*memo)
	if known && m.version != kv.ResourceVersion {
		kv = &v1alpha1.KeyVault{}
		if err := r.apiServer.Get(ctx, name, kv); err != nil {
			return nil, nil, err
		}
	}
	if !known || m.uid != kv.UID {
		r.forget(name)
		m = &memo{uid: kv.UID}
		r.memos.Store(name, m)
	}
	return kv, m, nil
}

func (r *reconciler) forget(name types.NamespacedName) {
	if m, ok := r.memos.LoadAndDelete(name); ok {
		m.(*memo).countAs(v1alpha1.Condition{})
	}
}

// explain turns an error into Ready.
func explain(err error) v1alpha1.Condition {
	if ready, ok := kit.NotReady(err); ok {
		return ready
	}
	if failure, ok := errors.AsType[*azureError](err); ok {
		return failure.reason().because("%v", failure)
	}
	return kubernetesUnavailable.because("%v", err)
}

// report writes the status, if it has changed.
func (p *pass) report(ctx context.Context, ready v1alpha1.Condition) error {
	if before := readyOf(p.kv); ready.Reason != "" {
		ready.ObservedGeneration, ready.LastTransitionTime = p.generation, before.LastTransitionTime
		if ready.Status != before.Status {
			ready.LastTransitionTime = metav1.Now()
		}
		if ready.Reason != before.Reason {
			p.retry = 0
			log.FromContext(ctx).Info("ready changed", "reason", ready.Reason, "severity", ready.Severity, "message", ready.Message)
		}
		p.status.Conditions, p.cacheWait = []v1alpha1.Condition{ready}, 0
	}
	if !equality.Semantic.DeepEqual(p.status, p.kv.Status) {
		patch := kube.MergeFrom(p.kv.DeepCopy())
		p.kv.Status = p.status
		if err := p.cached.Status().Patch(ctx, p.kv, patch); err != nil {
			return err
		}
	}
	p.countAs(readyOf(p.kv))
	return nil
}

func readyOf(kv *v1alpha1.KeyVault) v1alpha1.Condition {
	for _, condition := range kv.Status.Conditions {
		if condition.Type == v1alpha1.ConditionReady {
			return condition
		}
	}
	return v1alpha1.Condition{}
}

// nextVisit says how long the object may be left alone.
func (p *pass) nextVisit(result outcome, err error) time.Duration {
	if result.after > 0 {
		return result.after
	}
	wait, asked := p.options.SyncPeriod, time.Duration(0)
	refusal, fromBroker := errors.AsType[*client.Error](err)
	if fromBroker {
		asked = refusal.RetryAfter
	} else if failure, ok := errors.AsType[*azureError](err); ok {
		asked, p.notBefore = failure.retryAfter, time.Now().Add(failure.retryAfter)
	}
	switch severity := result.ready.Severity; {
	case severity == v1alpha1.SeverityInfo, severity == v1alpha1.SeverityWarning, fromBroker:
		p.retry = min(max(2*p.retry, firstRetry, p.patience), longestRetry)
		wait = min(wait, p.retry)
	case p.groupChanged:
		// The broker may have answered before its own watch showed it the change.
		wait = min(wait, 2*time.Second)
	}
	return max(wait-rand.N(wait/10+1), asked)
}
