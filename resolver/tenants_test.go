package resolver_test

import (
	"slices"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
)

const anyAccount = "spiffe://cluster.local/ns/{namespace}/sa/*"

func TestOneGrantServesEveryTenantItsOwnIdentities(t *testing.T) {
	const role, shared = "AWSClusterRoleIdentity/team-a", "AzureSharedIdentity/a-app"
	rows := []decision{
		{name: "its role", target: fx.AWS("a", "Role/team-a"), source: role},
		{name: "its role, by ARN", access: resolver.STSEndpoint, roleARN: fx.RoleARN("team-a"), source: role},
		{name: "another's role", target: fx.AWS("a", "Role/team-b"), reason: callerNotGranted},
		{name: "another's role, by ARN", access: resolver.STSEndpoint, roleARN: fx.RoleARN("team-b"), reason: identityNotGranted},
		{name: "a longer name", target: fx.AWS("a", "Role/team-a-admin"), reason: callerNotGranted},
		{name: "another namespace", target: fx.AWS("b", "Role/team-b"), reason: callerNotGranted},
		{name: "allowedNamespaces still applies", caller: "spiffe://cluster.local/ns/c/sa/x", target: fx.AWS("c", "Role/team-c"), reason: brokerv1.ReasonNamespaceNotAllowed},
		{name: "its shared identity", objects: list(fx.SharedReference("a", "s", "a-app")), target: fx.Azure("a", fx.From("s")), source: shared},
		{name: "its shared identity, by client ID", access: resolver.EntraEndpoint, clientID: fx.GUID("a-app"), source: shared},
		{name: "another's shared identity", objects: list(fx.SharedReference("a", "s", "b-app")), target: fx.Azure("a", fx.From("s")), reason: identityNotGranted},

		{name: "more segments", caller: deployerOfA + "/x", target: fx.AWS("a", "Role/team-a"), reason: callerNotGranted},
		{name: "another trust domain", caller: "spiffe://other/ns/a/sa/x", target: fx.AWS("a", "Role/team-a"), reason: callerNotGranted},
		{name: "a ServiceAccount named as the namespace", caller: "spiffe://cluster.local/ns/b/sa/a", target: fx.AWS("a", "Role/team-a"), reason: callerNotGranted},
		{name: "Entra's audience", access: resolver.EntraAudience, clientID: fx.GUID("a-app"), reason: callerNotGranted},
		{
			name: "Entra's audience, for a named ServiceAccount", access: resolver.EntraAudience, clientID: fx.GUID("a-app"), source: shared,
			objects: list(fx.Grant("named", deployers, everywhere, "azure: {allowIdentities: ['{namespace}-app']}", allowAudience)),
		},
	}
	for i := range rows {
		if rows[i].caller == "" {
			rows[i].caller = deployerOfA
		}
	}
	decide(t, list(fx.Namespace("a"), fx.Namespace("b"), fx.Namespace("c"), fx.Controller("{}"),
		fx.Grant("g", anyAccount, everywhere, "awsRoleIdentities: ['team-{namespace}']", "azure: {allowIdentities: ['{namespace}-app']}", allowEndpoint, allowAudience),
		fx.Role("team-a", "", "{}"), fx.Role("team-a-admin", "", "{}"), fx.Role("team-b", "", "{}"), fx.Role("team-c", "", "{list: [a]}"),
		fx.SharedIdentity("a-app", "{}"), fx.SharedIdentity("b-app", "{}"),
	), rows)
}

func TestAWildcardStandsOnlyAtTheEndOfATenantsCaller(t *testing.T) {
	var rows []decision
	for _, caller := range list("*", "spiffe://cluster.local/ns/a/sa/*", "spiffe://cluster.local/ns/*/sa/{namespace}", "spiffe://cluster.local/ns/{namespace}/*/*",
		"spiffe://cluster.local/ns/{namespace}/sa/d*", "spiffe://{namespace}/*") {
		grant := fx.Object("CallerGrant", "name: g", "callers: ['"+caller+"', '"+deployerOfA+"']", everywhere, "azure: {}")
		rows = append(rows, decision{name: caller, objects: list(grant), caller: deployerOfA, target: fx.Azure("a", nil), reason: callerNotGranted})
	}
	decide(t, list(ofNamespace), rows)
}

func TestCallersThatOnlyAWildcardNamesShareTheirLimits(t *testing.T) {
	const prefix = "spiffe://cluster.local/ns/"
	r := newResolver(t, open(t, resolver.Kinds{}, fx.GrantAll(), fx.Grant("any", anyAccount, everywhere), fx.Grant("deployers", deployers, everywhere)), resolver.Config{})
	for caller, want := range map[string]string{
		prefix + "a/sa/x": prefix + "a/sa/*", prefix + "b/sa/x": prefix + "b/sa/*", deployerOfA: deployerOfA, fx.Caller: fx.Caller, "stranger": "stranger",
	} {
		if got := r.LimitName(t.Context(), caller); got != want {
			t.Errorf("%s is counted as %s, want %s", caller, got, want)
		}
	}
	unsynced := newResolver(t, &unreliable{Reader: r.Reader(), n: 1}, resolver.Config{})
	if got := unsynced.LimitName(t.Context(), prefix+"a/sa/x"); got != prefix+"a/sa/*" {
		t.Errorf("while the grants cannot be read, it is counted as %s", got)
	}
	if got := testenv.Must(r.GrantsOf(t.Context(), deployerOfA)); !slices.Equal(got, list("any", "deployers")) {
		t.Errorf("the deployer has the grants %q", got)
	}
}
