package object

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/misplaced"
)

// maxOwnerType is above the longest group, version and kind together.
const maxOwnerType = 512

// Owner is a resource group, or an object in a chain of owners that leads to one.
type Owner struct {
	IsGroup bool
	// CredentialFrom is the Secret that a group names, if any.
	CredentialFrom string
	// Next is the owner's own owner, if it has one and is not a group.
	Next *OwnerRef
}

// OwnerRef names an owner in the same namespace.
type OwnerRef struct {
	Kind schema.GroupKind
	Name string
}

// Key returns the owner's key.
func (r OwnerRef) Key(namespace string) Key {
	return Key{Kind: r.Kind.String(), Namespace: namespace, Name: r.Name}
}

// NewOwner parses the metadata of an object of one of Kinds.Owners.
func NewOwner(kind schema.GroupKind, meta metav1.Object) *Object {
	o := newObject(kind.String(), meta)
	o.Owner = &Owner{IsGroup: slices.Contains(resourceGroupKinds, kind)}
	if o.Owner.IsGroup {
		name, annotated := meta.GetAnnotations()[v1alpha1.AnnotationCredentialFrom]
		o.Owner.CredentialFrom = name
		if annotated && !IsObjectName(name) {
			o.Owner.CredentialFrom = fmt.Sprintf("%.100s", name) // An annotation can be 256 KiB.
			o.Problems.Add("metadata.annotations."+v1alpha1.AnnotationCredentialFrom,
				"is %.100q: give the bare name of a Secret in the same namespace", name)
		}
		// Ignored, such a key would lead to a broader credential.
		if err := misplaced.Check(meta, v1alpha1.AnnotationCredentialFrom); err != nil {
			o.Problems.Add("metadata", "%v", err)
		}
		return o
	}

	next := metav1.GetControllerOfNoCopy(meta)
	switch refs := meta.GetOwnerReferences(); {
	case next == nil && len(refs) == 0:
		return o
	case next == nil && len(refs) == 1:
		next = &refs[0]
	case next == nil:
		o.Problems.Add("metadata.ownerReferences", "has several owners and no controller among them: mark one with controller: true")
		return o
	}
	if !IsObjectName(next.Name) || !IsPrintable(next.APIVersion+next.Kind) || len(next.APIVersion+next.Kind) > maxOwnerType {
		o.Problems.Add("metadata.ownerReferences", "does not name an object: give its apiVersion, kind and name")
		return o
	}
	o.Owner.Next = &OwnerRef{Kind: schema.FromAPIVersionAndKind(next.APIVersion, next.Kind).GroupKind(), Name: next.Name}
	return o
}
