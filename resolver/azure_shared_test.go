package resolver_test

import (
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

const (
	sharedSource = "AzureSharedIdentity/previews"
	usesSecret   = "secretRef: {name: previews}"
)

var (
	reference   = fx.SharedReference("a", fx.NamespaceSecret, "previews")
	sharedGrant = fx.Grant("shared", fx.Caller, everywhere, "azure: {allowGlobal: true, allowIdentities: [previews], scopes: ['api://MyApi']}")
)

func identitySecret(entries ...string) string {
	return fx.Secret(fx.BrokerNamespace, "previews", entries...)
}

func TestASecretAtAnyLevelCanNameASharedIdentity(t *testing.T) {
	isShared := func(lastCredential string) func(*testing.T, *plan.Plan) {
		return func(t *testing.T, p *plan.Plan) {
			id := p.Identity()
			if !id.GetShared() || id.GetLastCredential() != lastCredential || id.GetClientId() != fx.GUID("previews") || id.GetSubscriptionId() != fx.Subscription("previews") {
				t.Errorf("got %v", id)
			}
		}
	}
	inTenant := func(name string) *brokerv1.TokenOptions {
		return azureOptions(&brokerv1.AzureTokenOptions{TenantId: fx.GUID(name)})
	}
	inA := fx.Azure("a", nil)
	decide(t, list(sharedGrant, global, reference, fx.SharedReference("a", "x", "previews"), fx.Group("a", "group", "x"), fx.AzureSecret("b", "own", "b"),
		fx.SharedIdentity("previews", "{list: [a]}", "additionalTenants: ["+fx.GUID("listed")+"]"),
	), []decision{
		{name: "namespace", target: inA, source: sharedSource, level: brokerv1.Level_LEVEL_NAMESPACE, method: byWorkload, verify: isShared(fx.NamespaceSecret)},
		{name: "group", target: fx.Azure("a", fx.In("group")), source: sharedSource, level: brokerv1.Level_LEVEL_RESOURCE_GROUP, verify: isShared("x")},
		{name: "resource", target: fx.Azure("a", fx.From("x")), source: sharedSource, level: brokerv1.Level_LEVEL_RESOURCE, verify: subjectIs("")},
		{name: "another subscription", target: fx.Azure("a", &brokerv1.AzureTarget{SubscriptionId: fx.Subscription("a")}), reason: brokerv1.ReasonSubscriptionMismatch},
		{name: "a listed tenant", target: inA, options: inTenant("listed"), source: sharedSource},
		{name: "another tenant", target: inA, options: inTenant("other"), reason: brokerv1.ReasonInvalidRequest, says: list("spec.additionalTenants")},
		{name: "the global credential is shared too", target: fx.Azure("b", nil), source: globalSource, verify: func(t *testing.T, p *plan.Plan) {
			if !p.Identity().GetShared() {
				t.Error("shared is not set")
			}
		}},
		{name: "a tenant's own is not", target: fx.Azure("b", fx.From("own")), source: "Secret/b/own", verify: func(t *testing.T, p *plan.Plan) {
			if p.Identity().GetShared() {
				t.Error("shared is set")
			}
		}},
	})
}

// The global credential is there and granted, so a fallback would succeed.
func TestAnAbsentBrokenOrForbiddenSharedIdentityNeverFallsBack(t *testing.T) {
	const disabled, clientSecret = brokerv1.ReasonCredentialDisabled, "AZURE_CLIENT_SECRET: PLANTED"
	identity, withSecret := fx.SharedIdentity("previews", "{}"), fx.SharedIdentity("previews", "{}", usesSecret)
	granted := func(objects ...string) []string { return append(objects, sharedGrant, reference) }
	cert, key := fx.ClientCertificatePEM()
	rows := []decision{
		{name: "a client secret", objects: granted(withSecret, identitySecret(clientSecret)), method: bySecret},
		{name: "a certificate", objects: granted(withSecret, fx.WithCertificate(identitySecret("note: x"), []byte(cert+key))), method: byCertificate},
		{name: "every identity is granted", objects: list(identity, reference, fx.Grant("g", fx.Caller, everywhere, "azure: {allowIdentities: ['*']}"))},
		{name: "an older grant", objects: list(identity, reference), reason: identityNotGranted, says: list(sharedSource, "azure.allowIdentities")},
		{name: "not granted, and absent", objects: list(reference), reason: identityNotGranted},
		{name: "absent", objects: granted(), reason: notFound, says: list(sharedSource, "AZURE_SHARED_IDENTITY")},
		{name: "not admitted", objects: granted(fx.SharedIdentity("previews", "{list: [b]}")), reason: brokerv1.ReasonNamespaceNotAllowed},
		{name: "an empty selector", objects: granted(fx.SharedIdentity("previews", "{selector: {}}")), reason: brokerv1.ReasonNamespaceNotAllowed},
		{name: "disabled", objects: granted(fx.Disabled(identity)), reason: disabled},
		{name: "a disabled reference", objects: list(identity, sharedGrant, fx.Disabled(reference)), reason: disabled},
		{name: "a misspelt secretRef", objects: granted(fx.SharedIdentity("previews", "{}", "secretRf: {name: x}")), reason: invalid, says: list("secretRef?")},
		{name: "a blank secretRef", objects: granted(fx.SharedIdentity("previews", "{}", "secretRef: null")), reason: invalid, says: list("spec.secretRef")},
		{name: "the tenant common", objects: granted(strings.Replace(identity, fx.Tenant, "common", 1)), reason: invalid, says: list("spec.tenantID")},
		{name: "no Secret", objects: granted(withSecret), reason: notFound, says: list("spec.secretRef")},
		{name: "a disabled Secret", objects: granted(withSecret, fx.Disabled(identitySecret(clientSecret))), reason: disabled},
		{name: "a blank client secret", objects: granted(withSecret, identitySecret("AZURE_CLIENT_SECRET: ''")), reason: invalid},
		{name: "a Secret that works by itself", objects: granted(withSecret, fx.AzureSecret(fx.BrokerNamespace, "previews", "previews")), reason: invalid, says: list("AZURE_CLIENT_ID")},
		{name: "no subscription", objects: list(identity, sharedGrant, fx.Secret("a", fx.NamespaceSecret, "AZURE_SHARED_IDENTITY: previews")), reason: invalid, says: list("AZURE_SUBSCRIPTION_ID")},
		{name: "a name with a path", objects: list(identity, sharedGrant, fx.SharedReference("a", fx.NamespaceSecret, "b/PLANTED")), reason: invalid},
	}
	for _, key := range list("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_ADDITIONAL_TENANTS", "AUTH_MODE") {
		mixed := fx.SharedReference("a", fx.NamespaceSecret, "previews", key+": "+fx.GUID("x"))
		rows = append(rows, decision{name: "beside " + key, objects: list(identity, sharedGrant, mixed), reason: invalid, says: list(key + " cannot be combined")})
	}
	decide(t, list(fx.GrantAll(), global), forDefaultCredential(sharedSource, rows))
}

func TestATenantCannotReachASharedIdentityByItsClientID(t *testing.T) {
	identity := fx.SharedIdentity("previews", "{list: [b]}")
	var rows []decision
	for method, tenantSecret := range map[string]string{
		"shared federation": fx.AzureIDs("a", fx.NamespaceSecret, "previews"),
		"pod identity":      fx.AzureIDs("a", fx.NamespaceSecret, "previews", "AUTH_MODE: podidentity"),
	} {
		for state, identity := range map[string]string{
			"valid":            identity,
			"in capitals":      strings.Replace(identity, fx.GUID("previews"), strings.ToUpper(fx.GUID("previews")), 1),
			"disabled":         fx.Disabled(identity),
			"invalid":          fx.SharedIdentity("previews", "{}", "surprise: true"),
			"a misspelt field": strings.Replace(identity, "clientID", "clientId", 1),
		} {
			rows = append(rows, decision{name: method + ", " + state, objects: list(tenantSecret, identity), reason: invalid, says: list("AzureSharedIdentity")})
		}
		rows = append(rows, decision{name: method + ", another identity", objects: list(tenantSecret, fx.SharedIdentity("other", "{}"))})
	}
	for i := range rows {
		rows[i].config = resolver.Config{AzureSharedFederation: list("a"), AzureAllowPodIdentity: true}
	}
	decide(t, list(sharedGrant), forDefaultCredential("Secret/a/aso-credential", rows))
}

func TestNamespacesOnASharedIdentityShareItsTokenAndPayForTheirOwnSpellings(t *testing.T) {
	otherSubscription := strings.Replace(fx.SharedReference("b", "x", "previews"), fx.Subscription("previews"), fx.Subscription("b"), 1)
	r := newResolver(t, open(t, resolver.Kinds{}, sharedGrant, fx.SharedIdentity("previews", "{}"), reference, otherSubscription), resolver.Config{})
	if a, b := resolve(t, r, fx.Azure("a", nil), nil), resolve(t, r, fx.Azure("b", fx.From("x")), nil); a.Azure().Key() != b.Azure().Key() {
		t.Error("two namespaces have a token each")
	}
	for scope, want := range map[string]string{
		"https://management.azure.com/.default": sharedSource,
		"api://MyApi/.default":                  sharedSource,
		"api://myapi/.default":                  sharedSource,
		"api://mYaPi/.default":                  "a",
	} {
		if got := resolve(t, r, fx.Azure("a", nil), scopes(scope)).Azure().ConcurrencyKey; got != want {
			t.Errorf("%s counts against %s, want %s", scope, got, want)
		}
	}
}
