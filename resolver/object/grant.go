package object

import (
	"iter"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Grant is a CallerGrant that is valid and not disabled.
type Grant struct {
	Callers     []string
	Namespaces  Namespaces
	ExplainOnly bool

	AllowEnrollment    bool
	AllowSTSEndpoint   bool
	AllowEntraEndpoint bool
	AllowEntraAudience bool
	AllowStatus        bool

	Azure           bool
	AllowGlobal     bool
	AllowIdentities []string
	// Scopes are the extra scopes as written. Resources are the same scopes after ParseScope.
	Scopes, Resources []string

	AWS               bool
	AllowSources      []string
	AWSRoleIdentities []string // sorted
	// Session is nil if the grant narrows no session.
	Session *Session

	// Logins are as written, with NamespaceSegment.
	Logins     []plan.LoginName
	LoginsOnly bool

	roles, sharedIdentities nameSet
}

// ListsRole reports whether awsRoleIdentities lists identity for a namespace, or with "" for some namespace.
func (g *Grant) ListsRole(identity Key, namespace string) bool {
	return identity.Kind == v1alpha1.KindAWSClusterRoleIdentity && g.roles.has(identity.Name, namespace)
}

// ListsSharedIdentity is ListsRole for allowIdentities. It leaves out "*".
func (g *Grant) ListsSharedIdentity(identity Key, namespace string) bool {
	return identity.Kind == v1alpha1.KindAzureSharedIdentity && g.sharedIdentities.has(identity.Name, namespace)
}

// CoversACloud reports whether the grant covers any request at all.
func (g *Grant) CoversACloud() bool { return g.Azure || g.AWS || len(g.AWSRoleIdentities) > 0 }

// AllowsSource reports whether an identity may be handed out though it is a source.
func (g *Grant) AllowsSource(identity Key) bool {
	return slices.ContainsFunc(g.AllowSources, func(source string) bool {
		kind, name, _ := strings.Cut(source, "/")
		return source == "*" || identity == Key{Kind: kind, Name: name}
	})
}

// References yields each identity that the grant names, with the path of that field.
func (g *Grant) References() iter.Seq2[string, Key] {
	return func(yield func(string, Key) bool) {
		for _, list := range []struct {
			field, prefix string
			names         []string
		}{
			{"spec.azure.allowIdentities", v1alpha1.KindAzureSharedIdentity + "/", g.AllowIdentities},
			{"spec.aws.allowSources", "", g.AllowSources},
			{"spec.awsRoleIdentities", v1alpha1.KindAWSClusterRoleIdentity + "/", g.AWSRoleIdentities},
		} {
			for _, name := range list.names {
				if kind, name, _ := strings.Cut(list.prefix+name, "/"); IsObjectName(name) && !yield(list.field, Key{Kind: kind, Name: name}) {
					return
				}
			}
		}
	}
}

func parseGrant(o *Object, raw any) {
	var spec v1alpha1.CallerGrantSpec
	if decodeSpec(o, raw, &spec); len(o.Problems) > 0 {
		return
	}
	g := &Grant{
		Callers:     sortedSet(spec.Callers),
		Namespaces:  parseNamespaces(o, "spec.namespaces", spec.Namespaces.All, spec.Namespaces.List, spec.Namespaces.Selector),
		ExplainOnly: spec.ExplainOnly != nil && *spec.ExplainOnly,
		Azure:       spec.Azure != nil,
		AWS:         spec.AWS != nil,

		AWSRoleIdentities:  sortedSet(spec.AWSRoleIdentities),
		AllowEnrollment:    spec.AllowEnrollment,
		AllowSTSEndpoint:   spec.AllowSTSEndpoint,
		AllowEntraEndpoint: spec.AllowEntraEndpoint,
		AllowEntraAudience: spec.AllowEntraAudience,
		AllowStatus:        spec.AllowStatus,
	}
	checkCallers(o, spec.Callers)
	if g.Azure {
		parseAzureGrant(o, spec.Azure, g)
	}
	if g.AWS {
		g.AllowSources = spec.AWS.AllowSources
		checkAllowSources(o, g.AllowSources)
	}
	for i, name := range spec.AWSRoleIdentities {
		if !g.roles.add(name) {
			o.Problems.Add(strict.ItemPath("spec.awsRoleIdentities", i), "is %.100q: give the bare name of an AWSClusterRoleIdentity, with no wildcard and at most one {namespace}", name)
		}
	}
	if spec.AWSSession != nil {
		fields, _ := raw.(map[string]any)
		g.Session = parseSession(o, spec.AWSSession, fields["awsSession"])
	}
	parseLogins(o, &spec, g)
	warnOfUnusedFields(o, g)
	if len(o.Problems) == 0 && !o.Disabled {
		o.Grant = g
	}
}

func warnOfUnusedFields(o *Object, g *Grant) {
	if g.Namespaces.isEmpty() {
		o.warn(CodeNoEffect, "spec.namespaces", "covers no namespace: give all, a list or a selector")
	}
	if !g.CoversACloud() {
		o.warn(CodeNoEffect, "spec", `covers no cloud: add "azure: {}", "aws: {}" or awsRoleIdentities`)
	}
	if g.AllowSTSEndpoint && len(g.AWSRoleIdentities) == 0 {
		o.warn(CodeNoEffect, "spec.allowSTSEndpoint", "allows nothing by itself: list the roles in spec.awsRoleIdentities")
	}
	if g.Session != nil && !g.AWS && len(g.AWSRoleIdentities) == 0 {
		o.warn(CodeNoEffect, sessionPath, "narrows nothing, since the grant allows no AWS identity")
	}
	if g.AllowEntraEndpoint && !g.Azure {
		o.warn(CodeNoEffect, "spec.allowEntraEndpoint", `allows nothing by itself: add "azure: {}"`)
	}
	if g.AllowEntraAudience && !g.AllowEntraEndpoint {
		o.warn(CodeNoEffect, "spec.allowEntraAudience", "allows nothing by itself: add spec.allowEntraEndpoint")
	}
	if g.AllowEntraAudience && slices.Contains(g.AllowIdentities, "*") {
		o.warn(CodeNoEffect, "spec.azure.allowIdentities", `has "*", which does not count for a token with Entra's own audience: name each identity`)
	}
	if g.AllowEntraAudience && slices.ContainsFunc(g.Callers, IsWildcard) {
		o.warn(CodeNoEffect, "spec.callers", "has a wildcard, which does not count for a token with Entra's own audience: name the ServiceAccount")
	}
	if g.AWS && len(g.AWSRoleIdentities) > 0 && !g.AllowSTSEndpoint {
		o.warn(CodeRolesBesideAWS, "spec.awsRoleIdentities", "limits nothing, since spec.aws allows every role: remove spec.aws")
	}
}

func sortedSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func parseAzureGrant(o *Object, spec *v1alpha1.AzureGrant, g *Grant) {
	g.AllowGlobal, g.AllowIdentities = spec.AllowGlobal, spec.AllowIdentities
	for i, name := range spec.AllowIdentities {
		if name != "*" && !g.sharedIdentities.add(name) {
			o.Problems.Add(strict.ItemPath("spec.azure.allowIdentities", i), `is %.100q: give the bare name of an AzureSharedIdentity, with at most one {namespace}, or "*"`, name)
		}
	}
	for i, text := range spec.Scopes {
		scope := strings.TrimSuffix(text, DefaultScopeSuffix) + DefaultScopeSuffix
		resource, ok := ParseScope(scope)
		if !ok {
			o.Problems.Add(strict.ItemPath("spec.azure.scopes", i), "is %.100q, not a scope such as https://vault.azure.net/.default", text)
		}
		g.Scopes, g.Resources = append(g.Scopes, scope), append(g.Resources, resource)
	}
}

func checkAllowSources(o *Object, sources []string) {
	for i, source := range sources {
		kind, name, _ := strings.Cut(source, "/")
		if source != "*" && (!slices.Contains(ClusterIdentityKinds, kind) || !IsObjectName(name)) {
			o.Problems.Add(strict.ItemPath("spec.aws.allowSources", i),
				`is %.100q: write Kind/name, as in AWSClusterControllerIdentity/default, or "*"`, source)
		}
	}
}
