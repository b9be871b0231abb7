package resolver_test

import (
	"slices"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
)

const (
	everywhere = "namespaces: {all: true}"
	vault      = "https://vault.azure.net/.default"
	deployers  = "spiffe://cluster.local/ns/{namespace}/sa/deployer"
)

func TestOneGrantMustCoverTheWholeRequest(t *testing.T) {
	const ownSecret = "Secret/a/aso-credential"
	grant := func(spec ...string) []string { return list(fx.Grant("g", fx.Caller, spec...)) }
	inA, inB := fx.Azure("a", nil), fx.Azure("b", nil)
	decide(t, list(
		fx.Namespace("a", "tier: gold"), fx.Namespace("b"),
		fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"),
		fx.Controller("{}"), fx.Static("root", "{}"), fx.Keys("root", "root"), fx.Role("jump", "Static/root", "{}"), fx.Role("prod", "Role/jump", "{}"),
	), []decision{
		{name: "no grant", target: inA, reason: callerNotGranted, says: list(fx.Caller, "namespace a", "CallerGrant")},
		{name: "checked before the namespace", target: fx.Azure("absent", nil), reason: callerNotGranted},
		{name: "another caller's", objects: list(fx.GrantAll()), caller: fx.Caller + "2", target: inA, reason: callerNotGranted},
		{name: "all", objects: grant(everywhere, "azure: {}"), target: inA, source: ownSecret},
		{name: "listed", objects: grant("namespaces: {list: [a]}", "azure: {}"), target: inA, source: ownSecret},
		{name: "not listed", objects: grant("namespaces: {list: [b]}", "azure: {}"), target: inA, reason: callerNotGranted},
		{name: "selected", objects: grant("namespaces: {list: [b], selector: {matchLabels: {tier: gold}}}", "azure: {}"), target: inA, source: ownSecret},
		{name: "not selected", objects: grant("namespaces: {selector: {matchLabels: {tier: gold}}}", "azure: {}"), target: inB, reason: callerNotGranted},
		{
			name: "an absent namespace has no labels to lack", target: fx.Azure("absent", nil), reason: callerNotGranted,
			objects: grant("namespaces: {selector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}}", "azure: {}"),
		},
		{name: "empty namespaces", objects: grant("namespaces: {}", "azure: {}"), target: inA, reason: callerNotGranted},
		{name: "empty selector", objects: grant("namespaces: {selector: {}}", "azure: {}"), target: inA, reason: callerNotGranted},
		{name: "the other cloud", objects: grant(everywhere, "aws: {}"), target: inA, reason: callerNotGranted},
		{name: "a null cloud", objects: grant(everywhere, "azure: null"), target: inA, reason: callerNotGranted},
		{name: "a blank explainOnly", objects: grant(everywhere, "azure: {}", "explainOnly: null"), target: inA, reason: callerNotGranted},
		{name: "an invalid grant", objects: grant(everywhere, "azure: {}", "explainonly: true"), target: inA, reason: callerNotGranted},
		{name: "a disabled grant", objects: list(fx.Disabled(fx.GrantAll())), target: inA, reason: callerNotGranted},
		{name: "all beside a list", objects: grant("namespaces: {all: true, list: [b]}", "azure: {}"), target: inA, reason: callerNotGranted},

		{name: "own namespace by pattern", objects: list(fx.Grant("g", deployers, everywhere, "azure: {}")), caller: "spiffe://cluster.local/ns/a/sa/deployer", target: inA, source: ownSecret},
		{name: "another's by pattern", objects: list(fx.Grant("g", deployers, everywhere, "azure: {}")), caller: "spiffe://cluster.local/ns/b/sa/deployer", target: inA, reason: callerNotGranted},
		{name: "part of a segment", objects: list(fx.Grant("g", deployers, everywhere, "azure: {}")), caller: "spiffe://cluster.local/ns/aa/sa/deployer", target: inA, reason: callerNotGranted},
		{name: "named like the pattern", objects: list(fx.Grant("g", deployers, everywhere, "azure: {}")), caller: deployers, target: inA, reason: callerNotGranted},

		{name: "an extra scope", objects: grant(everywhere, "azure: {scopes: ['"+vault+"']}"), target: inA, options: scopes(vault), source: ownSecret},
		{name: "a scope not granted", objects: grant(everywhere, "azure: {}"), target: inA, options: scopes(vault), reason: callerNotGranted, says: list(vault)},
		{name: "ARM as Python spells it", objects: grant(everywhere, "azure: {}"), target: inA, options: scopes("https://management.azure.com/.default"), source: ownSecret},
		{
			name: "the scope from one grant and the global credential from another", target: inB, options: scopes(vault),
			objects: append(grant(everywhere, "azure: {allowGlobal: true}"), fx.Grant("h", fx.Caller, everywhere, "azure: {scopes: ['"+vault+"']}")),
			reason:  brokerv1.ReasonIdentityNotGranted,
		},
		{name: "global by default", objects: grant(everywhere, "azure: {}"), target: inB, reason: brokerv1.ReasonIdentityNotGranted, says: list("allowGlobal", fx.GlobalSecret)},
		{name: "global by name", objects: grant(everywhere, "azure: {}"), target: fx.Azure(fx.BrokerNamespace, fx.From(fx.GlobalSecret)), reason: brokerv1.ReasonIdentityNotGranted},
		{
			name: "global as the last credential", objects: grant(everywhere, "azure: {}"), reason: brokerv1.ReasonIdentityNotGranted,
			target: fx.Azure(fx.BrokerNamespace, &brokerv1.AzureTarget{Deleting: true, LastCredential: fx.GlobalSecret}),
		},

		{name: "a chain starts from sources", objects: grant(everywhere, "aws: {}"), target: fx.AWS("a", "Role/prod"), source: "AWSClusterRoleIdentity/prod"},
		{name: "a jump role is a source", objects: grant(everywhere, "aws: {}"), target: fx.AWS("a", "Role/jump"), reason: brokerv1.ReasonIdentityNotGranted, says: list("allowSources")},
		{name: "static keys are a source", objects: grant(everywhere, "aws: {}"), target: fx.AWS("a", "Static/root"), reason: brokerv1.ReasonIdentityNotGranted},
		{name: "the controller is a source", objects: grant(everywhere, "aws: {}"), target: fx.AWS("a", ""), reason: brokerv1.ReasonIdentityNotGranted},
		{name: "a listed source", objects: grant(everywhere, "aws: {allowSources: [AWSClusterRoleIdentity/jump]}"), target: fx.AWS("a", "Role/jump"), source: "AWSClusterRoleIdentity/jump"},
		{name: "another source is listed", objects: grant(everywhere, "aws: {allowSources: [AWSClusterRoleIdentity/root]}"), target: fx.AWS("a", "Static/root"), reason: brokerv1.ReasonIdentityNotGranted},
		{
			name: "so does a garbled reference", target: fx.AWS("a", "Role/prod"), reason: brokerv1.ReasonIdentityNotGranted,
			objects: append(grant(everywhere, "aws: {}"), fx.Role("behind", "", "{}", "sourceIdentityRf: {kind: Role, name: prod}")),
		},
		{
			name: "and a garbled name", target: fx.AWS("a", "Role/prod"), reason: brokerv1.ReasonIdentityNotGranted,
			objects: append(grant(everywhere, "aws: {}"), fx.Role("behind", "", "{}", "sourceIdentityRef: {kind: AWSClusterRoleIdentity, Name: prod}")),
		},
		{
			name: "and a name with no space before it", target: fx.AWS("a", "Role/prod"), reason: brokerv1.ReasonIdentityNotGranted,
			objects: append(grant(everywhere, "aws: {}"), fx.Role("behind", "", "{}", "sourceIdentityRef: {kind: AWSClusterRoleIdentity, name:prod}")),
		},
		{
			name: "and a misspelt name beside a namespace", target: fx.AWS("a", "Role/prod"), reason: brokerv1.ReasonIdentityNotGranted,
			objects: append(grant(everywhere, "aws: {}"), fx.Role("behind", "", "{}", "sourceIdentityRef: {kind: AWSClusterRoleIdentity, namespace: a, nme: prod}")),
		},
		{
			name: "an invalid role still makes its source one", target: fx.AWS("a", "Role/prod"), reason: brokerv1.ReasonIdentityNotGranted,
			objects: append(grant(everywhere, "aws: {}"), fx.Role("behind", "Role/prod", "{}", "durationSeconds: soon")),
		},
	})
}

func TestExplainOnlyGivesExplanationsAndNoTokens(t *testing.T) {
	const onCall = "on-call.example"
	r := newResolver(t, open(t, resolver.Kinds{}, fx.GrantAll(), fx.Grant("on-call", onCall, "namespaces: {list: [a]}", "azure: {}", "explainOnly: true"),
		fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.AzureSecret("b", fx.NamespaceSecret, "b")), resolver.Config{})
	for _, row := range []struct {
		caller, asCaller, namespace string
		refusedAtStep               int // 0: explained
	}{
		{onCall, "", "a", 0},
		{onCall, fx.Caller, "a", 0},
		{onCall, "stranger", "a", 2},
		{onCall, onCall, "a", 2},
		{onCall, fx.Caller, "b", 1},
		{fx.Caller, onCall, "a", 1},
		{"stranger", "", "a", 1},
	} {
		req, _ := r.Parse(fx.Azure(row.namespace, nil), nil)
		steps, _, err := explain(t, r, row.caller, row.asCaller, &req)
		if (err == nil) != (row.refusedAtStep == 0) || err != nil && (len(steps) != row.refusedAtStep || refusal.From(err).Reason != brokerv1.ReasonCallerNotGranted) {
			t.Errorf("%+v: got %v after %v", row, err, steps)
		}
	}
	req, _ := r.Parse(fx.Azure("a", nil), nil)
	if _, err := r.Resolve(t.Context(), onCall, &req); err == nil {
		t.Error("explainOnly gave a plan")
	}
}

func TestGrantsOfListsThoseThatNameTheCaller(t *testing.T) {
	const caller = "spiffe://cluster.local/ns/a/sa/deployer"
	r := newResolver(t, open(t, resolver.Kinds{}, fx.GrantAll(), fx.Grant("pattern", deployers), fx.Grant("exact", caller), fx.Grant("broken", caller, "x: y")), resolver.Config{})
	if got, err := r.GrantsOf(t.Context(), caller); err != nil || !slices.Equal(got, list("exact", "pattern")) {
		t.Errorf("got %v, %v", got, err)
	}
}
