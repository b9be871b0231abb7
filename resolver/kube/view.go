package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
)

// watchedView answers from the catalog, as far as the feeds are current. It is one
// pointer, so that making it an interface does not allocate.
type watchedView struct{ r *Reader }

func (v watchedView) Get(_ context.Context, key object.Key) (*object.Object, error) {
	if err := v.r.checkFresh(key); err != nil {
		return nil, err
	}
	return v.r.cached(key), nil
}

func (v watchedView) Find(ctx context.Context, q object.Query) ([]*object.Object, error) {
	names := []string{""}
	if q.Kind == object.KindSecret && v.r.opts.Kinds.ReadsByName(q.Scope) {
		names = v.r.secretNames
	}
	for _, name := range names {
		// The scope of a search among namespaced objects is their namespace.
		if err := v.r.checkFresh(object.Key{Kind: q.Kind, Namespace: q.Scope, Name: name}); err != nil {
			return nil, err
		}
	}
	return v.r.catalog.Find(ctx, q)
}

func (v watchedView) IsSource(ctx context.Context, key object.Key) (bool, error) {
	if err := v.r.checkFresh(object.Key{Kind: v1alpha1.KindAWSClusterRoleIdentity}); err != nil {
		return false, err
	}
	return v.r.catalog.IsSource(ctx, key)
}

func (v watchedView) List(ctx context.Context, kind string) ([]*object.Object, error) {
	switch {
	case kind == object.KindServiceAccount:
		return v.r.listServiceAccounts(ctx)
	case kind == object.KindKeyVault:
		return v.r.listUnwatched(ctx, kind)
	case kind == object.KindIgnored && v.r.opts.Kinds.CAPA:
		return v.r.listUnwatched(ctx, object.ClusterIdentityKinds...)
	}
	for _, f := range v.r.feeds {
		if (kind == "" || kind == f.kind.name) && !f.isCurrent() {
			return nil, f.refusal()
		}
	}
	list, err := v.r.catalog.List(ctx, kind)
	return slices.DeleteFunc(list, func(o *object.Object) bool {
		return o.Key.Kind == object.KindNamespace && !v.r.serves(o.Key.Name)
	}), err
}

// liveView gets each object from the API server. Find and IsSource stay with the
// watches: they are searches, which would mean a list of every grant or role for
// each request, and a caller who has no grant must not be able to cause a read.
type liveView struct{ watchedView }

func (v liveView) Get(ctx context.Context, key object.Key) (*object.Object, error) {
	f, err := v.r.feedOf(key)
	if err != nil {
		return nil, err
	}
	live, err := v.r.read(ctx, f, key)
	if err != nil {
		return nil, unreadable(f.name, err)
	} else if live == nil {
		return nil, nil
	}
	if known := v.r.cached(key); known != nil && known.Version == live.GetResourceVersion() {
		return known, nil
	}
	return f.parse(live), nil
}

// readsPerNamespace bounds the reads of single objects in progress. Each can be 1 MiB.
const readsPerNamespace = 8

// read gets an object from the API server. It returns nil if there certainly is none.
func (r *Reader) read(ctx context.Context, f *feed, key object.Key) (metav1.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	release, err := r.reads.Acquire(ctx, cmp.Or(key.Namespace, key.Name))
	if err != nil {
		return nil, err
	}
	defer release()
	resource, err := r.resourceOf(ctx, f.kind)
	if errors.Is(err, errNotInstalled) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	item, err := f.kind.open(*resource, key.Namespace).get(ctx, key.Name)
	if isAbsent(err, key.Name) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return item.(metav1.Object), nil
}

// isAbsent reports whether the API server itself says that the object does not exist. A 404 from a
// proxy, or for a version that is no longer served, does not prove that.
func isAbsent(err error, name string) bool {
	failed, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		failed.ErrStatus.Details != nil && failed.ErrStatus.Details.Name == name
}

// cached returns what the catalog holds, current or not.
func (r *Reader) cached(key object.Key) *object.Object {
	o, _ := r.catalog.Get(context.Background(), key) // A Catalog never fails.
	return o
}

// checkFresh returns nil if the catalog's answer for key can be trusted.
func (r *Reader) checkFresh(key object.Key) error {
	f, err := r.feedOf(key)
	if err == nil && !f.isCurrent() {
		return f.refusal()
	}
	return err
}

func (r *Reader) feedOf(key object.Key) (*feed, error) {
	k := r.kinds[key.Kind]
	if k == nil {
		return nil, fmt.Errorf("the kind %q is not read", key.Kind)
	}
	if key.Kind == object.KindNamespace && !r.serves(key.Name) {
		return nil, notWatched(key.Name)
	}
	var name string
	if key.Kind == object.KindSecret && r.opts.Kinds.ReadsByName(key.Namespace) {
		if err := r.opts.Kinds.CheckRead(key); err != nil {
			return nil, err
		}
		name = key.Name
	}
	if f := k.feeds[scope{allNamespaces, name}]; f != nil {
		return f, nil
	}
	if f := k.feeds[scope{key.Namespace, name}]; f != nil {
		return f, nil
	}
	return nil, notWatched(key.Namespace)
}

func notWatched(namespace string) error {
	return refusal.New(brokerv1.ReasonNamespaceNotFound, object.Key{Kind: object.KindNamespace, Name: namespace}.String(),
		"is not watched: add it to the broker's --watch-namespaces")
}
