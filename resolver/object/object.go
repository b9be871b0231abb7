// Package object is the resolver's model of Kubernetes objects. Each is parsed once
// when it changes, whichever Reader it came from.
//
// An Object never changes once a Reader has published it. An invalid one is kept,
// with its Problems, because dropping it would look like absence, and absence can
// lead to a broader identity.
package object

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/plan"
)

// The core kinds that the broker reads.
const (
	KindNamespace = "Namespace"
	KindSecret    = "Secret"
	// KindServiceAccount is only for View.List, which gives their keys. A list of every
	// kind leaves them out.
	KindServiceAccount = "ServiceAccount"
)

// Key names an object. An owner's Kind ends in its group, as in
// "ResourceGroup.resources.azure.com".
type Key struct{ Kind, Namespace, Name string }

// String returns "Kind/name" or "Kind/namespace/name".
func (k Key) String() string {
	kind, _, _ := strings.Cut(k.Kind, ".")
	if k.Namespace == "" {
		return kind + "/" + k.Name
	}
	return kind + "/" + k.Namespace + "/" + k.Name
}

// Object is a parsed object. Its kind decides which of the last fields is set.
type Object struct {
	Key Key
	// Name is Key as a string, made once.
	Name       string
	Version    string
	Generation int64
	// Life is never the same again once the object has been deleted or disabled, and otherwise stays
	// the same. Whatever is remembered of an object is valid for one Life.
	Life uint64
	// Revision counts the edits of a credential's content.
	Revision uint64
	Disabled bool
	// DisabledBy is the label or the annotation that disables it, in words.
	DisabledBy string
	JumpRole   JumpRole
	// Problems make the object unusable. Warnings do not.
	Problems Problems
	Warnings []Warning
	// Origin is nil unless the object came from a file.
	Origin *Origin
	// Manifest is nil without Kinds.KeepManifests. A Secret's has only labels and annotations.
	Manifest *unstructured.Unstructured
	// Expires is nil unless an annotation says.
	Expires *time.Time
	// Unreadable is set for a Secret that a tool makes from a manifest that cannot be read.
	Unreadable *Unreadable

	Labels        Labels
	Secret        *Secret
	Owner         *Owner
	Grant         *Grant
	Identity      *Identity
	AzureIdentity *AzureIdentity

	// Planned is the only field that changes after parsing. It saves work, and affects no decision.
	Planned *plan.Memo
}

func newObject(kind string, meta metav1.Object) *Object {
	key := Key{Kind: kind, Namespace: meta.GetNamespace(), Name: meta.GetName()}
	o := &Object{
		Key: key, Name: key.String(), Planned: new(plan.Memo),
		Version: meta.GetResourceVersion(), Generation: meta.GetGeneration(), Life: firstLife(meta.GetUID()),
	}
	o.readMarks(meta)
	o.parseExpiry(meta)
	return o
}

// NewNamespace parses a Namespace.
func NewNamespace(meta metav1.Object) *Object {
	o := newObject(KindNamespace, meta)
	// An API server sets this label by itself, and selectors rely on it.
	o.Labels = newLabels(labels.Merge(meta.GetLabels(), labels.Set{"kubernetes.io/metadata.name": meta.GetName()}))
	return o
}

// NewServiceAccount records that a ServiceAccount exists.
func NewServiceAccount(meta metav1.Object) *Object { return newObject(KindServiceAccount, meta) }

// Describe returns problems of o as one line, each with its file if it has one.
func (o *Object) Describe(problems Problems) string {
	const maxShown = 3
	var parts []string
	for _, p := range problems[:min(maxShown, len(problems))] {
		text := p.String()
		if o.Origin != nil {
			text += fmt.Sprintf(" (%s:%d)", o.Origin.File, o.Origin.Line(p.Field))
		}
		parts = append(parts, text)
	}
	if len(problems) > maxShown {
		parts = append(parts, fmt.Sprintf("and %d more", len(problems)-maxShown))
	}
	return strings.Join(parts, "; ")
}

// Problem is something wrong with one field of an object.
type Problem = strict.Problem

// Problems is a list of problems.
type Problems = strict.Problems
