package object

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/internal/strict"
)

// Namespaces is a set of namespaces. The zero value is empty.
type Namespaces struct {
	all      bool
	list     []string // sorted
	selector labels.Selector
}

// OnlyNamespace returns the set of one namespace.
func OnlyNamespace(name string) *Namespaces { return &Namespaces{list: []string{name}} }

// Admitted returns the namespaces that a grant covers or an identity admits, with the path of that
// field. It returns nil for an object that has no such field.
func (o *Object) Admitted() (set *Namespaces, field string) {
	switch {
	case o.Grant != nil:
		return &o.Grant.Namespaces, "spec.namespaces"
	case o.AzureIdentity != nil:
		return &o.AzureIdentity.Allowed, allowedNamespacesPath
	case o.Identity != nil && o.Key.Namespace == "":
		return &o.Identity.Allowed, allowedNamespacesPath
	}
	return nil, ""
}

// Has reports whether the namespace called name is in the set. Its object may be
// nil, and is needed only if NeedsLabels.
func (n *Namespaces) Has(name string, namespace *Object) bool {
	if n.all || n.Lists(name) {
		return true
	}
	return n.selector != nil && namespace != nil && len(namespace.Problems) == 0 && n.selector.Matches(&namespace.Labels)
}

// Lists reports whether the set has the namespace by name.
func (n *Namespaces) Lists(name string) bool {
	_, listed := slices.BinarySearch(n.list, name)
	return listed
}

// IsAll reports whether the set has every namespace.
func (n *Namespaces) IsAll() bool { return n.all }

// Listed returns the names in the set's list, sorted. The slice is shared.
func (n *Namespaces) Listed() []string { return n.list }

// NeedsLabels reports whether the set has a selector.
func (n *Namespaces) NeedsLabels() bool { return n.selector != nil }

// IsSingle reports whether the set is exactly one namespace.
func (n *Namespaces) IsSingle() bool { return len(n.list) == 1 && n.selector == nil }

func (n *Namespaces) isEmpty() bool { return !n.all && len(n.list) == 0 && n.selector == nil }

func (n *Namespaces) String() string {
	switch {
	case n.all:
		return "all namespaces"
	case n.isEmpty():
		return "no namespace"
	case n.selector == nil:
		return strings.Join(n.list, ", ")
	}
	return strings.Join(append(slices.Clone(n.list), "namespaces labelled "+n.selector.String()), ", ")
}

func parseNamespaces(o *Object, path string, list []string, selector *metav1.LabelSelector) Namespaces {
	for i, name := range list {
		if !IsNamespaceName(name) {
			o.Problems.Add(strict.ItemPath(path+".list", i), "is %.64q, which cannot name a namespace: there are no wildcards", name)
		}
	}
	n := Namespaces{list: sortedSet(list)}
	// Kubernetes takes an empty selector to match everything. Here it matches nothing.
	if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
		var err error
		if n.selector, err = metav1.LabelSelectorAsSelector(selector); err != nil {
			o.Problems.Add(path+".selector", "is not a label selector: %.300q", err)
		}
	}
	return n
}

const allowedNamespacesPath = "spec.allowedNamespaces"

func parseAllowedNamespaces(o *Object, allowed *v1alpha1.AllowedNamespaces) Namespaces {
	const path = allowedNamespacesPath
	var n Namespaces
	switch {
	case allowed == nil:
	case allowed.List == nil && allowed.Selector == nil:
		n.all = true
		o.warn(CodeAllNamespaces, path, "is {}, which admits every namespace: if that is not meant, give a list or a selector")
	default:
		n = parseNamespaces(o, path, allowed.List, allowed.Selector)
	}
	if n.isEmpty() {
		o.warn(CodeNoEffect, path, "admits no namespace: give a list or a selector")
	}
	return n
}

// CertainlyExcludes reports whether an identity, valid or not, is known not to admit a namespace. It
// returns false if a mistake in the identity leaves that in doubt.
func (o *Object) CertainlyExcludes(namespace *Object) bool {
	var allowed *Namespaces
	switch {
	case o.Identity != nil:
		allowed = &o.Identity.Allowed
	case o.AzureIdentity != nil:
		allowed = &o.AzureIdentity.Allowed
	}
	inAllowed := func(p Problem) bool { return strings.HasPrefix(p.Field, allowedNamespacesPath) }
	// An empty set may be due to a misspelt or misplaced key.
	if len(o.Problems) > 0 && (allowed.isEmpty() || slices.ContainsFunc(o.Problems, inAllowed)) {
		return false
	}
	return !allowed.Has(namespace.Key.Name, namespace)
}

// specAsWritten undoes one thing that kubectl apply does when it creates an object:
// it drops nulls, which turns "allowedNamespaces: {list: null}", meaning none, into
// {}, meaning all. Its annotation still has them. Since {} is the broadest value,
// the annotation can only narrow it.
func specAsWritten(meta metav1.Object, spec any) any {
	const field, annotation = "allowedNamespaces", "kubectl.kubernetes.io/last-applied-configuration"
	fields, _ := spec.(map[string]any)
	if stored, ok := fields[field].(map[string]any); !ok || len(stored) > 0 {
		return spec
	}
	var applied struct {
		Spec struct{ AllowedNamespaces map[string]any }
	}
	if json.Unmarshal([]byte(meta.GetAnnotations()[annotation]), &applied) != nil {
		return spec
	}
	nulls := map[string]any{}
	for key, value := range applied.Spec.AllowedNamespaces {
		if value != nil {
			return spec // Something else has written it since.
		}
		nulls[key] = nil
	}
	fields = maps.Clone(fields)
	fields[field] = nulls
	return fields
}
