package resolver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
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

func TestWhatSTSAlwaysRefusesIsReportedByField(t *testing.T) {
	jump := fx.Role("jump", "", "{}", "tags: {team: shop, kept: here}", "transitiveTags: [team]", "sourceIdentity: alex")
	behind := func(spec ...string) []string {
		return list(fx.Role("middle", "Role/jump", "{}"), fx.Role("r", "Role/middle", "{}", spec...))
	}
	policyIn := func(account string) string { return fmt.Sprintf("policyARNs: ['arn:aws:iam::%s:policy/p']", account) }
	for name, row := range map[string]struct {
		objects                []string
		wantError, wantWarning string
	}{
		"two audiences":                 {objects: list(fx.WebIdentity("a", "w", "audiences: [sts.amazonaws.com, other]")), wantWarning: "spec.audiences"},
		"a character above U+00FF":      {objects: behind(`inlinePolicy: '{"Id": "a–b"}'`), wantError: "spec.inlinePolicy has the character U+2013"},
		"another account's policy":      {objects: behind(policyIn("999999999999")), wantError: "spec.policyARNs[0] is in account 999999999999"},
		"another source identity":       {objects: behind("sourceIdentity: sam"), wantWarning: "spec.sourceIdentity"},
		"a transitive tag, in any case": {objects: behind("tags: {Team: shop}"), wantError: "spec.tags.Team repeats a transitive tag of AWSClusterRoleIdentity/jump"},
		"{namespace} in a policy":       {objects: behind(`inlinePolicy: '{"Resource": "b/{namespace}/*"}'`), wantWarning: "spec.inlinePolicy has {namespace}"},
		"what STS accepts":              {objects: behind(`inlinePolicy: '{"Id": "é"}'`, policyIn(fx.Account), "sourceIdentity: alex", "tags: {kept: again}")},
		"a policy that AWS manages":     {objects: behind(policyIn("aws"))},
	} {
		objects := append(row.objects, jump, fx.Controller("{}"), fx.GrantAll())
		r := newResolver(t, open(t, resolver.Kinds{}, objects...), resolver.Config{AWSAudiences: list("sts.amazonaws.com", "other")})
		report := testenv.Must(r.Report(t.Context()))
		check := func(findings []resolver.Finding, want string) {
			var found []string
			for _, f := range findings {
				if f.Field != "spec.allowedNamespaces" {
					found = append(found, f.Field+" "+f.Message)
				}
			}
			if (len(found) == 0) != (want == "") || !strings.Contains(strings.Join(found, "\n"), want) {
				t.Errorf("%s: got %q, want %q", name, found, want)
			}
		}
		check(report.Errors, row.wantError)
		check(report.Warnings, row.wantWarning)
	}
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
