package kube

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/object"
)

var (
	namespaceResource      = corev1.SchemeGroupVersion.WithResource("namespaces")
	secretResource         = corev1.SchemeGroupVersion.WithResource("secrets")
	serviceAccountResource = corev1.SchemeGroupVersion.WithResource("serviceaccounts")
)

// kind says how to read one kind of object.
type kind struct {
	schema.GroupKind
	name       string // the Kind of its objects' keys
	namespaced bool
	required   bool
	// anyVersion is set if only metadata is read. The storage version is then preferred, since any
	// other needs the conversion webhook to be up.
	anyVersion bool
	open       func(schema.GroupVersionResource, string) collection
	parse      func(metav1.Object) *object.Object

	feeds map[scope]*feed
	// resource is nil until a custom kind is discovered, and once it is uninstalled.
	resource      atomic.Pointer[schema.GroupVersionResource]
	loggedMissing sync.Once
}

func (r *Reader) newKinds() []*kind {
	api, custom := r.api, r.opts.Kinds
	namespaces := &kind{name: object.KindNamespace, required: true, open: api.metadataOnly, parse: object.NewNamespace}
	namespaces.resource.Store(&namespaceResource)
	secrets := &kind{name: object.KindSecret, namespaced: true, required: true, open: api.secrets, parse: r.parseSecret}
	secrets.resource.Store(&secretResource)

	kinds := []*kind{namespaces, secrets}
	for _, gk := range custom.Resources() {
		kinds = append(kinds, &kind{
			GroupKind: gk, name: gk.Kind, namespaced: !object.IsClusterScoped(gk.Kind),
			required: gk.Kind == v1alpha1.KindCallerGrant, open: api.unstructured, parse: r.parseResource,
		})
	}
	for _, gk := range custom.Owners() {
		kinds = append(kinds, &kind{
			GroupKind: gk, name: gk.String(), namespaced: true, anyVersion: true, open: api.metadataOnly,
			parse: func(o metav1.Object) *object.Object { return object.NewOwner(gk, o) },
		})
	}
	for _, k := range kinds {
		k.feeds, k.parse = map[scope]*feed{}, r.keepingManifests(k.parse)
	}
	return kinds
}

func (k *kind) isCustom() bool { return k.Group != "" }

// resourceOf returns the resource that serves k, or errNotInstalled. A known resource
// is not looked up again: an API server that is starting may leave it out of
// discovery, which would look like absence.
func (r *Reader) resourceOf(ctx context.Context, k *kind) (*schema.GroupVersionResource, error) {
	if resource := k.resource.Load(); resource != nil {
		return resource, nil
	}
	return r.api.discover(ctx, k)
}

// runFeeds runs the feeds of k until ctx ends or its resource is not served.
func (r *Reader) runFeeds(ctx context.Context, k *kind) {
	resource, err := r.resourceOf(ctx, k)
	if errors.Is(err, errNotInstalled) {
		k.loggedMissing.Do(func() { r.opts.Logger.Info("a kind has no objects until its CRD is installed", "kind", k.String()) })
		for _, f := range k.feeds {
			f.replace(&listing{quota: newQuota()})
		}
		return
	}
	if err == nil {
		k.resource.Store(resource)
		feeds, running := errgroup.WithContext(ctx)
		for s, f := range k.feeds {
			feeds.Go(func() error { return f.run(running, r.within(s, k.open(*resource, s.namespace))) })
		}
		err = feeds.Wait()
	}
	if err != nil && ctx.Err() == nil {
		k.resource.Store(nil)
		for _, f := range k.feeds {
			f.fail(err)
		}
	}
}
