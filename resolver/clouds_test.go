package resolver_test

import (
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver/plan"
)

func TestAScopeIsSentAsWrittenAndGrantedInAnyCase(t *testing.T) {
	const secret, arm = "Secret/a/aso-credential", "https://management.core.windows.net//.default"
	sends := func(want string) func(*testing.T, *plan.Plan) {
		return func(t *testing.T, p *plan.Plan) {
			if p.Azure().Scope != want {
				t.Errorf("the scope is %s, want %s", p.Azure().Scope, want)
			}
		}
	}
	decide(t, list(ofNamespace, fx.Grant("g", fx.Caller, everywhere, "azure: {scopes: ['api://myapi', 'api://host/Path']}")), forDefaultCredential(secret, []decision{
		{name: "mixed case", options: scopes("api://MyApi/.default"), verify: sends("api://MyApi/.default")},
		{name: "lower case", options: scopes("api://myapi/.default"), verify: sends("api://myapi/.default")},
		{name: "ARM", options: scopes("https://Management.Azure.com/.default"), verify: sends(arm)},
		{name: "a path in another case", options: scopes("api://host/path/.default"), reason: brokerv1.ReasonCallerNotGranted},
	}))
}

func TestStaticKeysCanNameTheirPartition(t *testing.T) {
	const source = "AWSClusterStaticIdentity/root"
	in := func(partition string) string {
		return strings.Replace(fx.Static("root", "{}"), "secretRef", "partition: "+partition+", secretRef", 1)
	}
	has := func(want string) func(*testing.T, *plan.Plan) {
		return func(t *testing.T, p *plan.Plan) {
			if got := p.AWS().Keys.Partition; got != want {
				t.Errorf("the keys are in partition %q, want %q", got, want)
			}
		}
	}
	keys, role := fx.AWS("a", "Static/root"), fx.Role("r", "Static/root", "{}")
	roleInChina := strings.Replace(role, "arn:aws:", "arn:aws-cn:", 1)
	decide(t, list(fx.GrantAll(), fx.Namespace("a"), fx.Keys("root", "root")), []decision{
		{name: "China", objects: list(in("aws-cn")), target: keys, source: source, verify: has("aws-cn")},
		{name: "none", objects: list(fx.Static("root", "{}")), target: keys, source: source, verify: has("")},
		{name: "a region", objects: list(in("cn-north-1")), target: keys, reason: invalid, says: list("spec.partition")},
		{name: "a role in the same one", objects: list(in("aws-cn"), roleInChina), target: fx.AWS("a", "Role/r"), source: roleSource},
		{name: "a role in another", objects: list(in("aws-cn"), role), target: fx.AWS("a", "Role/r"), reason: invalid, says: list("same partition")},
		{name: "any role, if it names none", objects: list(fx.Static("root", "{}"), roleInChina), target: fx.AWS("a", "Role/r"), source: roleSource},
	})
}
