package object

import (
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

// AllNamespaces returns the set of all.
func AllNamespaces() *Namespaces { return &Namespaces{all: true} }

// ListedNamespaces returns the set of those that have one of the names.
func ListedNamespaces(names ...string) *Namespaces { return &Namespaces{list: sortedSet(names)} }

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

func parseNamespaces(o *Object, path string, all bool, list []string, selector *v1alpha1.NamespaceSelector) Namespaces {
	for i, name := range list {
		if !IsNamespaceName(name) {
			o.Problems.Add(strict.ItemPath(path+".list", i), "is %.64q, which cannot name a namespace: there are no wildcards", name)
		}
	}
	n := Namespaces{all: all, list: sortedSet(list)}
	// Kubernetes takes an empty selector to match everything. Here it matches nothing.
	if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
		n.selector = parseSelector(o, path+".selector", selector)
	}
	if all && (len(list) > 0 || n.selector != nil) {
		o.Problems.Add(path+".all", "cannot be combined with list or selector: remove one")
	}
	return n
}

func parseSelector(o *Object, path string, selector *v1alpha1.NamespaceSelector) labels.Selector {
	terms := metav1.LabelSelector{MatchLabels: selector.MatchLabels}
	for i, r := range selector.MatchExpressions {
		operator := metav1.LabelSelectorOperator(r.Operator)
		terms.MatchExpressions = append(terms.MatchExpressions, metav1.LabelSelectorRequirement{Key: r.Key, Operator: operator, Values: r.Values})
		// That would let in the namespaces that the value was to keep out.
		if blank := slices.Index(r.Values, ""); blank >= 0 && operator == metav1.LabelSelectorOpNotIn && len(o.Problems) == 0 {
			o.Problems.Add(strict.ItemPath(strict.ItemPath(path+".matchExpressions", i)+".values", blank), isBlank)
		}
	}
	parsed, err := metav1.LabelSelectorAsSelector(&terms)
	if err != nil {
		o.Problems.Add(path, "is not a label selector: %.300q", err)
	}
	return parsed
}

const allowedNamespacesPath = "spec.allowedNamespaces"

func parseAllowedNamespaces(o *Object, allowed *v1alpha1.AllowedNamespaces) Namespaces {
	const path = allowedNamespacesPath
	var n Namespaces
	switch {
	case allowed == nil:
	case !allowed.All && allowed.List == nil && allowed.Selector == nil:
		n.all = true
		o.warn(CodeAllNamespaces, path, "is {}, which admits every namespace: write all: true if that is meant, or give a list or a selector")
	default:
		n = parseNamespaces(o, path, allowed.All, allowed.List, allowed.Selector)
	}
	if n.isEmpty() {
		o.warn(CodeNoEffect, path, "admits no namespace: give all, a list or a selector")
	}
	return n
}

// CertainlyExcludes reports whether a cluster-scoped identity, valid or not, is known not to admit a
// namespace. It returns false if a mistake in the identity leaves that in doubt.
func (o *Object) CertainlyExcludes(namespace *Object) bool {
	allowed, _ := o.Admitted()
	inAllowed := func(p Problem) bool { return strings.HasPrefix(p.Field, allowedNamespacesPath) }
	// An empty set may be due to a misspelt or misplaced key.
	if len(o.Problems) > 0 && (allowed.isEmpty() || o.Problems.IsFull() || slices.ContainsFunc(o.Problems, inAllowed)) {
		return false
	}
	return !allowed.Has(namespace.Key.Name, namespace)
}
