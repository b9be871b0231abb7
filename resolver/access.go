package resolver

import (
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Access is the way in which a caller reached the broker. It decides which grants count.
type Access uint8

// The ways in.
const (
	// Certificate is a client certificate that an administrator issued.
	Certificate Access = iota
	Socket
	// Enrolled is a client certificate from enrollment.
	Enrolled
	STSEndpoint
	EntraEndpoint
	// EntraAudience is the Entra endpoint, with a token that has Entra's own audience.
	EntraAudience
)

// accessRule is what one way in requires, and what it can give.
type accessRule struct {
	name string
	// accepts reports whether a grant counts, and is nil if all do. Messages call the way in
	// title, and say that a grant needs fields.
	accepts       func(*object.Grant) bool
	title, fields string
	// callerGrants finds the grants that let a caller in although they do not cover its own namespace.
	callerGrants func(caller string) object.Query
	// endpoint is the cloud whose token service this way in stands for. It gives only that cloud's
	// tokens, for the caller's own namespace, and never the global credential or a source.
	endpoint plan.Cloud
	// listedOnly leaves out the identities that a grant allows without naming them.
	listedOnly bool
	// replayable says that others may hold the caller's token. It then opens a Secret only if it
	// would open that Secret's identity at Entra too, and counts for no caller with a wildcard.
	replayable bool
}

var accessRules = [...]accessRule{
	Certificate: {name: "certificate"},
	Socket:      {name: "socket"},
	Enrolled: {
		name: "enrollment", title: "enrollment", fields: "spec.allowEnrollment: true",
		accepts:      func(g *object.Grant) bool { return g.AllowEnrollment },
		callerGrants: object.EnrollmentGrants,
	},
	STSEndpoint: {
		name: "sts-endpoint", title: "the STS endpoint", fields: "spec.allowSTSEndpoint: true, and the role in spec.awsRoleIdentities",
		accepts:  func(g *object.Grant) bool { return g.AllowSTSEndpoint },
		endpoint: plan.CloudAWS, listedOnly: true,
	},
	EntraEndpoint: {
		name: "entra-endpoint", title: "the Entra endpoint", fields: "spec.allowEntraEndpoint: true",
		accepts:  func(g *object.Grant) bool { return g.AllowEntraEndpoint },
		endpoint: plan.CloudAzure,
	},
	EntraAudience: {
		name: "entra-audience", title: "a token with Entra's own audience", fields: "spec.allowEntraEndpoint: true and spec.allowEntraAudience: true",
		accepts:  func(g *object.Grant) bool { return g.AllowEntraEndpoint && g.AllowEntraAudience },
		endpoint: plan.CloudAzure, listedOnly: true, replayable: true,
	},
}

// Accesses returns every way in.
func Accesses() []Access {
	all := make([]Access, len(accessRules))
	for i := range all {
		all[i] = Access(i)
	}
	return all
}

func (a Access) rule() *accessRule { return &accessRules[a] }

func (a Access) String() string { return a.rule().name }

// Accepts reports whether g counts for callers that come this way.
func (a Access) Accepts(g *object.Grant) bool { return !a.IsServiceAccount() || a.rule().accepts(g) }

// IsServiceAccount reports whether a ServiceAccount's token proves the caller. Only the grants that
// say so count for such a caller.
func (a Access) IsServiceAccount() bool { return a.rule().accepts != nil }

// OwnNamespaceOnly reports whether the target's namespace is always that of the caller's token.
func (a Access) OwnNamespaceOnly() bool { return a.rule().endpoint != "" }

// acceptsPattern reports whether one of a grant's callers counts for those that come this way.
func (a Access) acceptsPattern(pattern string) bool {
	return !a.rule().replayable || !object.IsWildcard(pattern)
}

func (a Access) gives(cloud plan.Cloud) bool {
	return !a.OwnNamespaceOnly() || a.rule().endpoint == cloud
}

// For returns a Resolver for the callers that come one way. New returns the one for Certificate.
func (r *Resolver) For(access Access) *Resolver {
	restricted := *r
	restricted.access = access
	return &restricted
}

// ForStatus returns a Resolver that also ignores grants without allowStatus. It accepts grants with
// explainOnly, so never hand out the token for one of its plans.
func (r *Resolver) ForStatus() *Resolver {
	restricted := *r
	restricted.forStatus = true
	return &restricted
}

// accepts reports whether g counts for r. An endpoint has no status.
func (r *Resolver) accepts(g *object.Grant) bool {
	return r.access.Accepts(g) && (!r.forStatus || g.AllowStatus && !r.access.OwnNamespaceOnly())
}

// Clouds returns those in which g gives r's callers something: tokens, logins or, after ForStatus, status.
func (r *Resolver) Clouds(g *object.Grant) []plan.Cloud {
	return slices.DeleteFunc([]plan.Cloud{plan.CloudAzure, plan.CloudAWS}, func(cloud plan.Cloud) bool {
		return !r.accepts(g) || !r.access.gives(cloud) || !g.Covers(cloud) || g.IsExplainOnly() && !r.forStatus
	})
}

// OnlyExplains reports whether g gives nothing but explanations, by any way in.
func OnlyExplains(g *object.Grant) bool {
	return g.IsExplainOnly() && !g.AllowStatus && !Enrolled.Accepts(g)
}

// requirement says what a grant needs in order to count for r. It is empty if every grant counts.
func (r *Resolver) requirement() string {
	var needs []string
	if r.forStatus {
		needs = append(needs, "for status, its grant needs spec.allowStatus: true")
	}
	if rule := r.access.rule(); rule.fields != "" {
		needs = append(needs, "for "+rule.title+", its grant needs "+rule.fields)
	}
	return strings.Join(needs, "; ")
}

// Allows is the one rule for which credentials a grant lets its callers use, in a namespace that it
// covers, or with "" in some namespace. isSource is what IsSource says of the credential.
func (r *Resolver) Allows(g *object.Grant, namespace string, credential object.Key, isSource bool) bool {
	if !r.accepts(g) {
		return false
	}
	azure, aws := g.Azure != nil && r.access.gives(plan.CloudAzure), r.access.gives(plan.CloudAWS)
	unlisted, broad := !r.access.rule().listedOnly, !r.access.OwnNamespaceOnly()
	switch credential.Kind {
	case object.KindSecret:
		return azure && (credential != r.globalSecret || broad && g.Azure.AllowGlobal)
	case v1alpha1.KindAzureSharedIdentity:
		return azure && (g.ListsSharedIdentity(credential, namespace) || unlisted && slices.Contains(g.Azure.AllowIdentities, "*"))
	case v1alpha1.KindAWSClusterControllerIdentity, v1alpha1.KindAWSClusterStaticIdentity,
		v1alpha1.KindAWSClusterRoleIdentity, v1alpha1.KindAWSServiceAccountIdentity:
		return aws && (g.ListsRole(credential, namespace) || unlisted && g.AWS != nil) && (!isSource || broad && g.AllowsSource(credential))
	}
	return false
}
