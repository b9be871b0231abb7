package resolver_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

const (
	allowEntra    = "allowEntraEndpoint: true"
	allowAudience = allowEntra + ", allowEntraAudience: true"
)

func entraGrant(azure string, more ...string) string {
	return fx.Grant("entra", fx.Caller, append(more, everywhere, "azure: {"+azure+"}")...)
}

// adfs is a Secret as stock ASO needs it for the shared identity previews.
func adfs(name string, more ...string) string {
	return strings.Replace(fx.AzureIDs("a", name, "previews", more...), fx.Tenant, "adfs", 1)
}

// twin is another shared identity with the client ID of previews.
func twin(allowed string, more ...string) string {
	return strings.Replace(fx.SharedIdentity("previews", allowed, more...), "name: previews", "name: twin", 1)
}

func TestAClientIDSelectsOneCredential(t *testing.T) {
	const disabled, identity = brokerv1.ReasonCredentialDisabled, "AzureSharedIdentity/previews"
	previews, other := fx.SharedIdentity("previews", "{list: [a]}"), fx.AzureSecret("a", "other", "a")
	a, shared := fx.GUID("a"), fx.GUID("previews")
	inTenant := func(id string) *brokerv1.TokenOptions { return azureOptions(&brokerv1.AzureTokenOptions{TenantId: id}) }
	rows := []decision{
		{name: "the namespace's Secret", objects: list(ofNamespace), clientID: strings.ToUpper(a), source: "Secret/a/aso-credential"},
		{name: "that one before another", objects: list(other, ofNamespace), clientID: a, source: "Secret/a/aso-credential"},
		{name: "the only one", objects: list(other, fx.AzureSecret("a", fx.NamespaceSecret, "r")), clientID: a, source: "Secret/a/other"},
		{name: "two others", objects: list(other, fx.AzureSecret("a", "second", "a")), clientID: a, reason: invalid},
		{name: "a disabled one counts", objects: list(other, fx.Disabled(ofNamespace)), clientID: a, reason: disabled},
		{name: "an invalid one counts", objects: list(other, ofNamespace+"\n  AUTH_MODE: x"), clientID: a, reason: invalid},
		{name: "an oversized one counts", objects: list(other, ofNamespace+"\n  AUTH_MODE: "+strings.Repeat("x", 20_000)), clientID: a, reason: invalid},
		{name: "not a GUID", objects: list(ofNamespace), clientID: "PLANTED", reason: brokerv1.ReasonInvalidRequest},

		{name: "a shared identity needs no Secret", objects: list(previews), clientID: shared, source: identity},
		{name: "it alone decides", objects: list(previews, fx.AzureSecret("a", fx.NamespaceSecret, "previews")), clientID: shared, source: identity},
		{name: "one of two admits", objects: list(previews, twin("{list: [b]}")), clientID: shared, source: identity},
		{name: "both admit", objects: list(previews, twin("{}")), clientID: shared, reason: invalid},
		{name: "a disabled twin counts", objects: list(previews, fx.Disabled(twin("{}"))), clientID: shared, reason: invalid},
		{name: "a twin that may admit counts", objects: list(previews, twin("{lists: [a]}")), clientID: shared, reason: invalid},
		{name: "a disabled identity", objects: list(fx.Disabled(previews), adfs("s")), clientID: shared, reason: disabled},
		{
			name: "an identity with an unreadable ID", clientID: shared, reason: invalid,
			objects: list(strings.Replace(previews, "clientID", "clientId", 1), fx.AzureSecret("a", "s", "previews")),
		},
		{name: "a disabled Secret with its ID", objects: list(previews, fx.Disabled(adfs("s"))), clientID: shared, reason: disabled, says: list("Secret/a/s")},
		{name: "a disabled Secret that names it", objects: list(previews, fx.Disabled(fx.SharedReference("a", "s", "previews"))), clientID: shared, reason: disabled},
		{name: "another namespace's disabled Secret", objects: list(previews, fx.Disabled(fx.AzureIDs("b", "s", "previews"))), clientID: shared, source: identity},

		{name: "its own tenant", objects: list(previews), clientID: shared, options: inTenant(fx.Tenant), source: identity},
		{name: "another tenant", objects: list(previews), clientID: shared, options: inTenant("contoso.example"), reason: brokerv1.ReasonInvalidRequest},
		{
			name: "an additional tenant", objects: list(ofNamespace + "\n  AZURE_ADDITIONAL_TENANTS: contoso.example"), clientID: a, options: inTenant("contoso.example"),
			source: "Secret/a/aso-credential", verify: func(t *testing.T, p *plan.Plan) { wantMessage(t, p.Azure().TenantID, "contoso.example") },
		},
		{name: "a scope that is not granted", objects: list(ofNamespace), clientID: a, options: scopes("https://vault.azure.net/.default"), reason: callerNotGranted},
		{name: "AWS", objects: chain, target: fx.AWS("a", "Role/r"), reason: callerNotGranted},
		{name: "the global credential, by its level", objects: list(global), target: fx.Azure("a", nil), reason: identityNotGranted},
	}
	for i := range rows {
		rows[i].access = resolver.EntraEndpoint
	}
	decide(t, list(fx.Namespace("a"), entraGrant("allowGlobal: true, allowIdentities: [previews]", allowEntra, "aws: {}")), rows)
}

func TestWhatEachEntraGrantOpens(t *testing.T) {
	const endpoint, audience, secret = resolver.EntraEndpoint, resolver.EntraAudience, "Secret/a/aso-credential"
	previews, federated := fx.SharedIdentity("previews", "{}"), fx.AzureIDs("a", fx.NamespaceSecret, "a")
	a, shared, both := fx.GUID("a"), fx.GUID("previews"), entraGrant("allowIdentities: ['*']", allowAudience)
	decide(t, list(fx.Namespace("a"), fx.GrantAll(), previews), []decision{
		{name: "an older grant", access: endpoint, objects: list(federated), clientID: a, reason: callerNotGranted, says: list("allowEntraEndpoint")},
		{name: "another listener's grant", access: endpoint, objects: list(federated, entraGrant("", allowEnrollment, allowEndpoint)), clientID: a, reason: callerNotGranted},
		{name: "its grant on another listener", access: resolver.Enrolled, objects: list(federated, both), target: fx.Azure("a", nil), reason: callerNotGranted},
		{name: "a wildcard", access: endpoint, objects: list(both), clientID: shared, source: "AzureSharedIdentity/previews"},

		{name: "Entra's audience, not allowed", access: audience, objects: list(federated, entraGrant("", allowEntra)), clientID: a, reason: callerNotGranted, says: list("allowEntraAudience")},
		{name: "Entra's audience alone", access: audience, objects: list(federated, entraGrant("", "allowEntraAudience: true")), clientID: a, reason: callerNotGranted},
		{name: "its own workload identity", access: audience, objects: list(federated, both), clientID: a, source: secret},
		{name: "a client secret", access: audience, objects: list(ofNamespace, both), clientID: a, reason: identityNotGranted},
		{
			name: "another ServiceAccount's", access: audience, clientID: a, reason: identityNotGranted,
			objects: list(federated+"\n  AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: aws-workload", both),
		},
		{name: "shared federation", access: audience, objects: list(federated, both), config: resolver.Config{AzureSharedFederation: list("*")}, clientID: a, reason: identityNotGranted},
		{name: "a wildcard with Entra's audience", access: audience, objects: list(both), clientID: shared, reason: identityNotGranted},
		{name: "a named identity", access: audience, objects: list(entraGrant("allowIdentities: [previews]", allowAudience)), clientID: shared, source: "AzureSharedIdentity/previews"},
		{
			name: "named only by a grant without that audience", access: audience, clientID: shared, reason: identityNotGranted,
			objects: list(both, fx.Grant("second", fx.Caller, everywhere, allowEntra, "azure: {allowIdentities: [previews]}")),
		},
	})
}

func TestAForbiddenClientIDIsRefusedAsAnUnknownOne(t *testing.T) {
	r := newResolver(t, open(t, resolver.Kinds{}, fx.Namespace("a"), global, fx.GrantAll(),
		entraGrant("allowGlobal: true, allowIdentities: [of-b, disabled-of-b]", allowAudience),
		fx.AzureIDs("b", fx.NamespaceSecret, "b"), fx.Disabled(fx.AzureSecret("b", "s", "disabled-in-b")),
		fx.SharedIdentity("of-b", "{list: [b]}"), fx.Disabled(fx.SharedIdentity("disabled-of-b", "{list: [b]}")),
		fx.SharedIdentity("not-granted", "{}"), fx.Disabled(fx.SharedIdentity("disabled", "{}")), fx.SharedIdentity("invalid", "{}", "x: y"),
	), resolver.Config{})
	for _, access := range list(resolver.EntraEndpoint, resolver.EntraAudience) {
		for _, namespace := range list("a", fx.BrokerNamespace) {
			var refusals []string
			for _, app := range list("unknown", "global", "b", "disabled-in-b", "of-b", "disabled-of-b", "not-granted", "disabled", "invalid") {
				for _, tenant := range list("", fx.Tenant, "contoso.example") {
					req := testenv.Must(r.ParseClient(namespace, "aso-workload", fx.GUID(app), azureOptions(&brokerv1.AzureTokenOptions{TenantId: tenant})))
					_, err := r.For(access).Resolve(t.Context(), fx.Caller, &req)
					if reasonOf(err) != identityNotGranted {
						t.Fatalf("%s in %s, by %s: got %v", app, namespace, access, err)
					}
					refusals = append(refusals, err.Error())
				}
			}
			if refusals = slices.Compact(refusals); len(refusals) != 1 {
				t.Errorf("the refusals differ: %q", refusals)
			}
		}
	}
}

func TestASecretWithTheTenantADFSStandsForASharedIdentity(t *testing.T) {
	previews, granted := fx.SharedIdentity("previews", "{list: [a]}"), entraGrant("allowGlobal: true, allowIdentities: [previews]", allowEntra)
	target, secret := fx.Azure("a", nil), adfs(fx.NamespaceSecret)
	decide(t, list(fx.Namespace("a")), []decision{
		{
			name: "with ASO's keys", target: target, source: "AzureSharedIdentity/previews",
			objects: list(previews, granted, adfs(fx.NamespaceSecret, "AUTH_MODE: workloadidentity", "AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: any")),
			verify: func(t *testing.T, p *plan.Plan) {
				if id := p.Identity(); id.GetTenantId() != fx.Tenant || id.GetSubscriptionId() != fx.Subscription("previews") || id.GetLastCredential() != fx.NamespaceSecret {
					t.Errorf("got %v", id)
				}
			},
		},
		{name: "not granted", objects: list(previews, fx.GrantAll(), secret), target: target, reason: identityNotGranted},
		{name: "not admitted", objects: list(fx.SharedIdentity("previews", "{list: [b]}"), granted, secret), target: target, reason: identityNotGranted},
		{name: "no such identity", objects: list(global, granted, secret), target: target, reason: identityNotGranted},
		{name: "no such identity, on the endpoint", access: resolver.EntraEndpoint, objects: list(granted, secret), clientID: fx.GUID("previews"), reason: identityNotGranted},
		{name: "with a client secret", objects: list(previews, granted, secret+"\n  AZURE_CLIENT_SECRET: PLANTED"), target: target, reason: invalid, says: list("adfs")},
		{name: "with pod identity", objects: list(previews, granted, secret+"\n  AUTH_MODE: podidentity"), target: target, reason: invalid},
		{name: "in the global Secret", objects: list(granted, strings.Replace(global, fx.Tenant, "adfs", 1)), target: target, reason: invalid},
		{name: "a real tenant means the Secret itself", objects: list(previews, granted, fx.AzureIDs("a", fx.NamespaceSecret, "previews")), target: target, source: "Secret/a/aso-credential"},
	})
}
