package object

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// An index key is a Key under which a View finds objects of the key's Kind. Its
// Namespace is a namespace's name only in GrantKey and CredentialsKey. The others put text
// there that cannot name a namespace, so different indexes never share a key.

// GrantKey finds the valid grants that name a caller pattern and list a namespace.
// With no namespace, it finds those that have all or a selector.
func GrantKey(pattern, namespace string) Key {
	return Key{Kind: v1alpha1.KindCallerGrant, Namespace: namespace, Name: pattern}
}

// LabelKey finds the grants under GrantKey(pattern, "") that are indexed by one label. A grant that
// covers a namespace is under the LabelKey of one of that namespace's labels, or under
// AnyLabelsKey.
func LabelKey(pattern, label, value string) Key { return GrantKey(pattern, label+"="+value) }

// AnyLabelsKey finds the grants under GrantKey(pattern, "") that require no label to
// have a particular value.
func AnyLabelsKey(pattern string) Key { return LabelKey(pattern, "", "") }

// EnrollmentKey finds the valid grants that name a caller and have allowEnrollment.
func EnrollmentKey(caller string) Key { return GrantKey(caller, "(enrollment)") }

// StatusKey finds the valid grants that name a caller and have allowStatus.
func StatusKey(caller string) Key { return GrantKey(caller, "(status)") }

// CredentialsKey finds a namespace's AWSServiceAccountIdentity objects, or those of its
// Secrets for which HasAzureIDs is true.
func CredentialsKey(kind, namespace string) Key {
	return Key{Kind: kind, Namespace: namespace, Name: "(credentials)"}
}

// RoleKey finds the AWSClusterRoleIdentity objects, valid or not, for a role's ARN.
// With no ARN, it finds those whose ARN cannot be read.
func RoleKey(arn string) Key {
	return Key{Kind: v1alpha1.KindAWSClusterRoleIdentity, Namespace: "(ARN)", Name: arn}
}

// ClientIDKey finds the AzureSharedIdentity objects, valid or not, for a client ID.
// With no ID, it finds those whose ID cannot be read.
func ClientIDKey(clientID string) Key {
	return Key{Kind: v1alpha1.KindAzureSharedIdentity, Namespace: "(client ID)", Name: clientID}
}

// IndexKeys returns the keys under which o must be found. Only one requirement of a selector needs
// indexing. The requirement with the smallest size is chosen, so that a label that every grant
// requires does not put all grants under one key.
func (o *Object) IndexKeys(size func(Key) int) []Key {
	total := func(keys []Key) (sum int) {
		for _, key := range keys {
			sum += size(key)
		}
		return sum
	}
	return o.indexKeys(func(choices [][]Key) []Key {
		return slices.MinFunc(choices, func(a, b []Key) int { return total(a) - total(b) })
	})
}

// PossibleIndexKeys returns every key that IndexKeys can return.
func (o *Object) PossibleIndexKeys() []Key {
	return o.indexKeys(func(choices [][]Key) []Key { return slices.Concat(choices...) })
}

func (o *Object) indexKeys(choose func([][]Key) []Key) []Key {
	switch {
	case o.Grant != nil:
		return o.Grant.indexKeys(choose)
	case o.AzureIdentity != nil:
		return []Key{ClientIDKey(o.AzureIdentity.ClientID)}
	case o.Key.Kind == v1alpha1.KindAWSClusterRoleIdentity:
		return []Key{RoleKey(o.Identity.Role.ARN.Text)}
	case o.Key.Kind == v1alpha1.KindAWSServiceAccountIdentity, o.Secret != nil && o.Secret.HasAzureIDs():
		return []Key{CredentialsKey(o.Key.Kind, o.Key.Namespace)}
	}
	return nil
}

func (g *Grant) indexKeys(choose func([][]Key) []Key) []Key {
	var keys []Key
	for _, caller := range g.Callers {
		if g.AllowEnrollment {
			keys = append(keys, EnrollmentKey(caller))
		}
		if g.AllowStatus {
			keys = append(keys, StatusKey(caller))
		}
		for _, namespace := range g.Namespaces.list {
			keys = append(keys, GrantKey(caller, namespace))
		}
		if g.Namespaces.all || g.Namespaces.selector != nil {
			keys = append(keys, GrantKey(caller, ""))
			keys = append(keys, choose(labelKeys(caller, g.Namespaces.selector))...)
		}
	}
	return keys
}

// labelKeys returns the ways to index a selector, which may be nil. Each way has the
// keys of the values that one requirement allows.
func labelKeys(pattern string, selector labels.Selector) (choices [][]Key) {
	var requirements labels.Requirements
	if selector != nil {
		requirements, _ = selector.Requirements()
	}
	for _, r := range requirements {
		if r.Operator() != selection.Equals && r.Operator() != selection.In {
			continue
		}
		var keys []Key
		for value := range r.Values() {
			keys = append(keys, LabelKey(pattern, r.Key(), value))
		}
		choices = append(choices, keys)
	}
	if len(choices) == 0 {
		return [][]Key{{AnyLabelsKey(pattern)}}
	}
	return choices
}
