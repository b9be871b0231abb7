package resolver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

func TestAGrantsSessionNarrowsTheLastLink(t *testing.T) {
	const (
		role, jump = "AWSClusterRoleIdentity/r", "AWSClusterRoleIdentity/jump"
		policy     = `inlinePolicy: '{"Resource": "b/{namespace}/${aws:userid}"}'`
		filled     = `{"Resource": "b/a/${aws:userid}"}`
		short      = "durationSeconds: 900"
		sources    = "aws: {allowSources: ['*']}"
	)
	grant := func(name, allows, session string) string {
		return fx.Grant(name, fx.Caller, everywhere, allows, "awsSession: {"+session+"}")
	}
	only := func(session string) []string { return list(grant("g", sources, session)) }
	plain := func(fields ...string) string { return fx.Grant("plain", fx.Caller, append(fields, everywhere)...) }
	is := func(want string) func(*testing.T, *plan.Plan) {
		return func(t *testing.T, p *plan.Plan) {
			link := p.AWS()
			if got := fmt.Sprint(link.Role.InlinePolicy, link.Role.PolicyARNs, link.Role.DurationSeconds); got != want {
				t.Errorf("got the session %s, want %s", got, want)
			}
			if link.Parent != nil && link.Parent.Role != nil && (link.Parent.Role.HasPolicy() || link.Parent.Role.DurationSeconds != 3600) {
				t.Errorf("the source was narrowed too: %+v", link.Parent.Role)
			}
		}
	}
	r, invalid := fx.AWS("a", "Role/r"), brokerv1.ReasonCredentialInvalid
	rows := []decision{
		{name: "a policy", objects: only(policy + ", " + short), target: r, source: role, verify: is(filled + "[] 900")},
		{
			name: "a managed policy", objects: only("policyARNs: ['arn:aws:iam::aws:policy/{namespace}']"), target: r,
			source: role, verify: is("[arn:aws:iam::aws:policy/a] 3600"),
		},
		{name: "it never lengthens", objects: only("durationSeconds: 7200"), target: r, source: role, verify: is("[] 3600")},
		{name: "lifted", objects: only("inlinePolicy: none, policyARNs: [none], durationSeconds: 43200"), target: r, source: role, verify: is("[] 3600")},
		{
			name: "web identity", objects: only(policy), target: fx.AWS("a", "ServiceAccount/aws-workload"),
			source: "AWSServiceAccountIdentity/a/aws-workload", verify: is(filled + "[] 3600"),
		},
		{name: "a duration beside the role's policy", objects: only(short), target: fx.AWS("a", "Role/own"), source: "AWSClusterRoleIdentity/own", verify: is("{}[] 900")},
		{name: "a policy beside the role's", objects: only(policy), target: fx.AWS("a", "Role/own"), reason: invalid, says: list("CallerGrant/g", "has its own")},
		{name: "a policy for keys", objects: only(policy), target: fx.AWS("a", "Static/root"), reason: invalid, says: list("not a role")},
		{name: "a duration for keys", objects: only(short), target: fx.AWS("a", "Static/root"), source: "AWSClusterStaticIdentity/root"},
		{name: "another partition", objects: only(`inlinePolicy: '{"Resource": "arn:aws-cn:s3:::b"}'`), target: r, reason: invalid, says: list("partition aws-cn")},
		{name: "another account's policy", objects: only("policyARNs: ['arn:aws:iam::999999999999:policy/p']"), target: r, reason: invalid, says: list("999999999999")},
		{
			name: "too long once it is filled in", objects: append(only(`inlinePolicy: '{"a": "`+strings.Repeat("{namespace}", 40)+`"}'`), fx.Namespace(strings.Repeat("n", 63))),
			target: fx.AWS(strings.Repeat("n", 63), "Role/r"), reason: invalid, says: list("at most 2048"),
		},

		{name: "a grant with none wins", objects: append(only(policy), plain("aws: {}")), target: r, source: role, verify: is("[] 3600")},
		{name: "but not one for another role", objects: append(only(policy), plain("awsRoleIdentities: [own]")), target: r, source: role, verify: is(filled + "[] 3600")},
		{name: "nor one that only explains", objects: append(only(policy), plain("aws: {}", "explainOnly: true")), target: r, source: role, verify: is(filled + "[] 3600")},
		{name: "nor one without the source", objects: append(only(policy), plain("aws: {}")), target: fx.AWS("a", "Role/jump"), source: jump, verify: is(filled + "[] 3600")},
		{
			name: "nor one for another way in", objects: list(grant("g", "awsRoleIdentities: [r], "+allowEndpoint, policy), plain("aws: {}", allowEndpoint)),
			access: resolver.STSEndpoint, roleARN: fx.RoleARN("r"), source: role, verify: is(filled + "[] 3600"),
		},
		{name: "two that agree", objects: append(only(policy), grant("h", "aws: {}", policy)), target: r, source: role, verify: is(filled + "[] 3600")},
		{name: "two that differ", objects: append(only(policy), grant("h", "aws: {}", short)), target: r, reason: invalid, says: list("CallerGrant/g and CallerGrant/h")},
	}
	for _, slip := range list("", "inlinePolicy: null", "inlinePolicy: ''", "policyARNs: []", "policyARNs: [null]", "durationSeconds: 0", "inlinePolcy: '{}'",
		short+", policyARNs: null", "policyARNs: [none, 'arn:aws:iam::aws:policy/p']", `inlinePolicy: '{"a": "{namespce}"}'`, `inlinePolicy: '{"a": "${namespace}"}'`,
		`inlinePolicy: '{"a": "{{namespace}}"}'`, `inlinePolicy: '{"a": "{name-space}"}'`) {
		rows = append(rows, decision{name: "invalid with " + slip, objects: only(slip), target: r, reason: brokerv1.ReasonCallerNotGranted})
	}
	decide(t, list(fx.Namespace("a"), fx.Static("root", "{}"), fx.Keys("root", "root"), fx.Role("jump", "Static/root", "{}"),
		fx.Role("r", "Role/jump", "{}"), fx.Role("own", "Role/jump", "{}", "inlinePolicy: '{}'"), fx.WebIdentity("a", "w")), rows)
}
