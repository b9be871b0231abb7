package object

import (
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Grant is a CallerGrant that is valid and not disabled. Its callers and roles are sorted, and each
// of its scopes ends in DefaultScopeSuffix.
type Grant struct {
	v1alpha1.CallerGrantSpec
	// Namespaces takes the place of the spec's field.
	Namespaces Namespaces
	// Resources are the scopes after ParseScope.
	Resources []string
	// Session is nil if the grant narrows no session.
	Session *Session

	logins                  []plan.LoginName // as written, with NamespaceSegment
	roles, sharedIdentities nameSet
}

// IsExplainOnly reports whether explainOnly is true.
func (g *Grant) IsExplainOnly() bool { return g.ExplainOnly != nil && *g.ExplainOnly }

// IsLoginsOnly reports whether loginsOnly is true.
func (g *Grant) IsLoginsOnly() bool { return g.LoginsOnly != nil && *g.LoginsOnly }

// Covers reports whether the grant allows any credential in a cloud.
func (g *Grant) Covers(cloud plan.Cloud) bool {
	return cloud == plan.CloudAzure && g.Azure != nil || cloud == plan.CloudAWS && (g.AWS != nil || len(g.AWSRoleIdentities) > 0)
}

// ListsRole reports whether awsRoleIdentities lists identity for a namespace, or with "" for some namespace.
func (g *Grant) ListsRole(identity Key, namespace string) bool {
	return identity.Kind == v1alpha1.KindAWSClusterRoleIdentity && g.roles.has(identity.Name, namespace)
}

// ListsSharedIdentity is ListsRole for allowIdentities. It leaves out "*".
func (g *Grant) ListsSharedIdentity(identity Key, namespace string) bool {
	return identity.Kind == v1alpha1.KindAzureSharedIdentity && g.sharedIdentities.has(identity.Name, namespace)
}

// AllowsSource reports whether an identity may be handed out though it is a source.
func (g *Grant) AllowsSource(identity Key) bool {
	return g.AWS != nil && slices.ContainsFunc(g.AWS.AllowSources, func(source string) bool { return source == "*" || parseKey(source) == identity })
}

// parseKey reads "Kind/name".
func parseKey(text string) Key {
	kind, name, _ := strings.Cut(text, "/")
	return Key{Kind: kind, Name: name}
}

// References visits each identity that the grant names, with the path of that field.
func (g *Grant) References(visit func(field string, identity Key)) {
	each := func(field, prefix string, names []string) {
		for _, name := range names {
			if key := parseKey(prefix + name); IsObjectName(key.Name) {
				visit(field, key)
			}
		}
	}
	if g.Azure != nil {
		each("spec.azure.allowIdentities", v1alpha1.KindAzureSharedIdentity+"/", g.Azure.AllowIdentities)
	}
	if g.AWS != nil {
		each("spec.aws.allowSources", "", g.AWS.AllowSources)
	}
	each("spec.awsRoleIdentities", v1alpha1.KindAWSClusterRoleIdentity+"/", g.AWSRoleIdentities)
}

func parseGrant(o *Object, raw any) {
	g := &Grant{}
	if decodeSpec(o, raw, &g.CallerGrantSpec); len(o.Problems) > 0 {
		return
	}
	granted := &g.CallerGrantSpec.Namespaces
	g.Namespaces, *granted = parseNamespaces(o, "spec.namespaces", granted.All, granted.List, granted.Selector), v1alpha1.GrantedNamespaces{}
	checkCallers(o, g.Callers)
	if g.Azure != nil {
		parseAzureGrant(o, g)
	}
	if g.AWS != nil {
		checkAllowSources(o, g.AWS.AllowSources)
	}
	for i, name := range g.AWSRoleIdentities {
		if !g.roles.add(name) {
			o.Problems.Add(strict.ItemPath("spec.awsRoleIdentities", i), "is %.100q: give the bare name of an AWSClusterRoleIdentity, with no wildcard and at most one {namespace}", name)
		}
	}
	if g.AWSSession != nil {
		fields, _ := raw.(map[string]any)
		g.Session = parseSession(o, g.AWSSession, fields["awsSession"])
	}
	if g.Logins != nil {
		parseLogins(o, g, "spec.logins.registries", plan.Registry, g.Logins.Registries)
		parseLogins(o, g, "spec.logins.clusters", plan.Cluster, g.Logins.Clusters)
		parseLogins(o, g, "spec.logins.databases", plan.Database, g.Logins.Databases)
	}
	g.Callers, g.AWSRoleIdentities = sortedSet(g.Callers), sortedSet(g.AWSRoleIdentities)
	warnOfUnusedFields(o, g)
	if len(o.Problems) == 0 && !o.Disabled {
		o.Grant = g
	}
}

func warnOfUnusedFields(o *Object, g *Grant) {
	const notForAudience = "does not count for a token with Entra's own audience: "
	azure, aws, listsRoles := g.Covers(plan.CloudAzure), g.Covers(plan.CloudAWS), len(g.AWSRoleIdentities) > 0
	for _, w := range []struct {
		applies        bool
		field, message string
	}{
		{g.IsLoginsOnly() && len(g.logins) == 0, "spec.loginsOnly", "leaves the grant nothing to give: list the logins in spec.logins"},
		{g.IsLoginsOnly() && len(g.logins) > 0 && (g.AllowSTSEndpoint || g.AllowEntraEndpoint), "spec.loginsOnly",
			"leaves the STS and Entra endpoints nothing to give: use a second grant for them"},
		{g.Namespaces.isEmpty(), "spec.namespaces", "covers no namespace: give all, a list or a selector"},
		{!azure && !aws, "spec", `covers no cloud: add "azure: {}", "aws: {}" or awsRoleIdentities`},
		{g.AllowSTSEndpoint && !listsRoles, "spec.allowSTSEndpoint", needsRoles},
		{g.Session != nil && !aws, sessionPath, "narrows nothing, since the grant allows no AWS identity"},
		{g.AllowEntraEndpoint && !azure, "spec.allowEntraEndpoint", needsAzure},
		{g.AllowEntraAudience && !g.AllowEntraEndpoint, "spec.allowEntraAudience", "allows nothing by itself: add spec.allowEntraEndpoint"},
		{g.AllowEntraAudience && azure && slices.Contains(g.Azure.AllowIdentities, "*"), "spec.azure.allowIdentities",
			`has "*", which ` + notForAudience + "name each identity"},
		{g.AllowEntraAudience && slices.ContainsFunc(g.Callers, IsWildcard), "spec.callers", "has a wildcard, which " + notForAudience + "name the ServiceAccount"},
	} {
		if w.applies {
			o.warn(CodeNoEffect, w.field, "%s", w.message)
		}
	}
	if g.AWS != nil && listsRoles && !g.AllowSTSEndpoint {
		o.warn(CodeRolesBesideAWS, "spec.awsRoleIdentities", "limits nothing, since spec.aws allows every role: remove spec.aws")
	}
}

const (
	needsAzure = `allows nothing by itself: add "azure: {}"`
	needsRoles = "allows nothing by itself: list the roles in spec.awsRoleIdentities"
)

func sortedSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func parseAzureGrant(o *Object, g *Grant) {
	for i, name := range g.Azure.AllowIdentities {
		if name != "*" && !g.sharedIdentities.add(name) {
			o.Problems.Add(strict.ItemPath("spec.azure.allowIdentities", i), `is %.100q: give the bare name of an AzureSharedIdentity, with at most one {namespace}, or "*"`, name)
		}
	}
	for i, text := range g.Azure.Scopes {
		g.Azure.Scopes[i] = strings.TrimSuffix(text, DefaultScopeSuffix) + DefaultScopeSuffix
		resource, ok := ParseScope(g.Azure.Scopes[i])
		if !ok {
			o.Problems.Add(strict.ItemPath("spec.azure.scopes", i), "is %.100q, not a scope such as https://vault.azure.net/.default", text)
		}
		g.Resources = append(g.Resources, resource)
	}
}

func checkAllowSources(o *Object, sources []string) {
	for i, source := range sources {
		if key := parseKey(source); source != "*" && (!slices.Contains(ClusterIdentityKinds, key.Kind) || !IsObjectName(key.Name)) {
			o.Problems.Add(strict.ItemPath("spec.aws.allowSources", i),
				`is %.100q: write Kind/name, as in AWSClusterControllerIdentity/default, or "*"`, source)
		}
	}
}
