package object

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// Query is a search for objects of one kind, which a View answers from an index.
type Query struct {
	Index Index
	Kind  string
	// Scope is the namespace or the label that narrows the search, where the index has one.
	Scope string
	Value string
}

// Index says what a Query searches by. The zero value is an object's own Key.
type Index uint8

const (
	byKey Index = iota
	byCaller
	byListedNamespace
	bySelector
	byLabel
	byEnrollment
	byStatus
	byNamespace
	byRoleARN
	byClientID
	bySharedIdentity
)

// Query returns the search for the one object that has k.
func (k Key) Query() Query { return Query{byKey, k.Kind, k.Namespace, k.Name} }

// GrantsNaming finds the valid grants that name a caller pattern.
func GrantsNaming(pattern string) Query {
	return Query{byCaller, v1alpha1.KindCallerGrant, "", pattern}
}

// GrantsListing finds the valid grants that name a caller pattern and list a namespace.
func GrantsListing(pattern, namespace string) Query {
	return Query{byListedNamespace, v1alpha1.KindCallerGrant, namespace, pattern}
}

// GrantsSelecting finds the valid grants that name a caller pattern, and have all or a selector.
func GrantsSelecting(pattern string) Query {
	return Query{bySelector, v1alpha1.KindCallerGrant, "", pattern}
}

// GrantsWithLabel finds a part of GrantsSelecting. A grant that covers a namespace is found by one of
// that namespace's labels, or by GrantsWithAnyLabels.
func GrantsWithLabel(pattern string, label Label) Query {
	return Query{byLabel, v1alpha1.KindCallerGrant, label.Key + "=" + label.Value, pattern}
}

// GrantsWithAnyLabels finds those of GrantsSelecting that require no label to have a particular value.
func GrantsWithAnyLabels(pattern string) Query { return GrantsWithLabel(pattern, Label{}) }

// EnrollmentGrants finds the valid grants that name a caller and have allowEnrollment.
func EnrollmentGrants(caller string) Query {
	return Query{byEnrollment, v1alpha1.KindCallerGrant, "", caller}
}

// StatusGrants finds the valid grants that name a caller and have allowStatus.
func StatusGrants(caller string) Query { return Query{byStatus, v1alpha1.KindCallerGrant, "", caller} }

// CredentialsIn finds a namespace's AWSServiceAccountIdentity objects, or those of its
// Secrets for which HasAzureIDs is true.
func CredentialsIn(kind, namespace string) Query { return Query{byNamespace, kind, namespace, ""} }

// RolesWithARN finds AWSClusterRoleIdentity objects, valid or not. With no ARN, it finds those
// whose ARN cannot be read.
func RolesWithARN(arn string) Query {
	return Query{byRoleARN, v1alpha1.KindAWSClusterRoleIdentity, "", arn}
}

// IdentitiesWithClientID finds AzureSharedIdentity objects, valid or not. With no ID, it finds
// those whose ID cannot be read.
func IdentitiesWithClientID(id string) Query {
	return Query{byClientID, v1alpha1.KindAzureSharedIdentity, "", id}
}

// SecretsWithClientID finds a namespace's Secrets, valid or not.
func SecretsWithClientID(namespace, id string) Query {
	return Query{byClientID, KindSecret, namespace, id}
}

// SecretsNaming finds a namespace's Secrets that name an AzureSharedIdentity.
func SecretsNaming(namespace, identity string) Query {
	return Query{bySharedIdentity, KindSecret, namespace, identity}
}

// Queries returns the searches that must find o. Only one requirement of a selector needs
// indexing. The requirement with the fewest results is chosen, so that a label that every grant
// requires does not put all grants into one result.
func (o *Object) Queries(results func(Query) int) []Query {
	total := func(queries []Query) (sum int) {
		for _, q := range queries {
			sum += results(q)
		}
		return sum
	}
	return o.queries(func(choices [][]Query) []Query {
		return slices.MinFunc(choices, func(a, b []Query) int { return total(a) - total(b) })
	})
}

// PossibleQueries returns all that Queries can return.
func (o *Object) PossibleQueries() []Query {
	return o.queries(func(choices [][]Query) []Query { return slices.Concat(choices...) })
}

func (o *Object) queries(choose func([][]Query) []Query) []Query {
	switch {
	case o.Grant != nil:
		return o.Grant.queries(choose)
	case o.Secret != nil:
		return o.Secret.queries()
	case o.AzureIdentity != nil:
		return []Query{IdentitiesWithClientID(o.AzureIdentity.ClientID)}
	case o.Key.Kind == v1alpha1.KindAWSClusterRoleIdentity:
		return []Query{RolesWithARN(o.Identity.Role.ARN.Text)}
	case o.Key.Kind == v1alpha1.KindAWSServiceAccountIdentity:
		return []Query{CredentialsIn(o.Key.Kind, o.Key.Namespace)}
	}
	return nil
}

func (s *Secret) queries() (queries []Query) {
	if s.HasAzureIDs() {
		queries = append(queries, CredentialsIn(KindSecret, s.namespace))
	}
	if id := s.clientID(); id != "" {
		queries = append(queries, SecretsWithClientID(s.namespace, id))
	}
	if name := s.text(KeySharedIdentity); IsObjectName(name) {
		queries = append(queries, SecretsNaming(s.namespace, name))
	}
	return queries
}

func (g *Grant) queries(choose func([][]Query) []Query) (queries []Query) {
	for _, caller := range g.Callers {
		queries = append(queries, GrantsNaming(caller))
		if g.AllowEnrollment {
			queries = append(queries, EnrollmentGrants(caller))
		}
		if g.AllowStatus {
			queries = append(queries, StatusGrants(caller))
		}
		for _, namespace := range g.Namespaces.list {
			queries = append(queries, GrantsListing(caller, namespace))
		}
		if g.Namespaces.all || g.Namespaces.selector != nil {
			queries = append(queries, GrantsSelecting(caller))
			queries = append(queries, choose(labelQueries(caller, g.Namespaces.selector))...)
		}
	}
	return queries
}

// labelQueries returns the ways to index a selector, which may be nil. Each way has a query for
// each value that one requirement allows.
func labelQueries(pattern string, selector labels.Selector) (choices [][]Query) {
	var requirements labels.Requirements
	if selector != nil {
		requirements, _ = selector.Requirements()
	}
	for _, r := range requirements {
		if r.Operator() != selection.Equals && r.Operator() != selection.In {
			continue
		}
		var queries []Query
		for value := range r.Values() {
			queries = append(queries, GrantsWithLabel(pattern, Label{r.Key(), value}))
		}
		choices = append(choices, queries)
	}
	if len(choices) == 0 {
		return [][]Query{{GrantsWithAnyLabels(pattern)}}
	}
	return choices
}
