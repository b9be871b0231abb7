package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/credbroker/credbroker/resolver/object"
)

const allNamespaces = metav1.NamespaceAll

// scope is the part of a kind that one feed reads. An empty field means any. No two scopes overlap.
type scope struct{ namespace, name string }

func (s scope) describe(kind string) string {
	text := kind + " objects"
	if s.name != "" {
		text += " named " + s.name
	}
	if s.namespace != allNamespaces {
		text += " in " + s.namespace
	}
	return text
}

func (r *Reader) namespacesOf(k *kind) []string {
	if len(r.opts.Namespaces) == 0 || !k.namespaced {
		return []string{allNamespaces}
	}
	names := slices.Clone(r.opts.Namespaces)
	if k.name == object.KindSecret {
		names = append(names, r.opts.SecretNamespaces...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *Reader) scopesOf(k *kind) (scopes []scope) {
	names := []string{""}
	if k.name == object.KindSecret && len(r.secretNames) > 0 {
		names, scopes = r.secretNames, []scope{{namespace: r.opts.Kinds.BrokerNamespace}}
	}
	for _, namespace := range r.namespacesOf(k) {
		for _, name := range names {
			if name == "" || r.opts.Kinds.ReadsByName(namespace) {
				scopes = append(scopes, scope{namespace, name})
			}
		}
	}
	return scopes
}

// within narrows a collection to a scope's name. RBAC's resourceNames allow a list and a watch that
// select one name.
func (r *Reader) within(s scope, c collection) collection {
	if s.name == "" {
		return c
	}
	selector := fields.AndSelectors(
		fields.OneTermEqualSelector("metadata.name", s.name),
		fields.OneTermNotEqualSelector("metadata.namespace", r.opts.Kinds.BrokerNamespace),
	).String()
	return collection{
		get: c.get,
		list: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			opts.FieldSelector = selector
			return c.list(ctx, opts)
		},
		watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.FieldSelector = selector
			return c.watch(ctx, opts)
		},
	}
}
