package kube

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/object"
)

// listUnwatched asks the API server for kinds of ours that decide no request.
func (r *Reader) listUnwatched(ctx context.Context, kinds ...string) (objects []*object.Object, err error) {
	for _, name := range kinds {
		k := &kind{GroupKind: v1alpha1.GroupVersion.WithKind(name).GroupKind(), namespaced: !object.IsClusterScoped(name)}
		resource, err := r.api.discover(ctx, k)
		if errors.Is(err, errNotInstalled) {
			continue
		} else if err != nil {
			return nil, unreadable(name+" objects", err)
		}
		parse := r.keepingManifests(func(item metav1.Object) *object.Object { return object.NewUnread(name, item) })
		for _, namespace := range r.namespacesOf(k) {
			if _, err := r.api.unstructured(*resource, namespace).each(ctx, func(item metav1.Object) { objects = append(objects, parse(item)) }); err != nil {
				return nil, unreadable(name+" objects", err)
			}
		}
	}
	return objects, nil
}

// keepingManifests applies Kinds.KeepManifests to a kind's parse.
func (r *Reader) keepingManifests(parse func(metav1.Object) *object.Object) func(metav1.Object) *object.Object {
	if !r.opts.Kinds.KeepManifests {
		return parse
	}
	return func(item metav1.Object) *object.Object {
		o := parse(item)
		var fields map[string]any
		if whole, ok := item.(*unstructured.Unstructured); ok {
			fields = whole.Object
		}
		o.KeepManifest(item, fields)
		return o
	}
}
