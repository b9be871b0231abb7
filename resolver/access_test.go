package resolver_test

import (
	"cmp"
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
	allowEnrollment = "allowEnrollment: true"
	allowEndpoint   = "allowSTSEndpoint: true"
	deployerOfA     = "spiffe://cluster.local/ns/a/sa/deployer"

	callerNotGranted   = brokerv1.ReasonCallerNotGranted
	identityNotGranted = brokerv1.ReasonIdentityNotGranted
)

func TestEachWayInAcceptsOnlyTheGrantsThatAllowIt(t *testing.T) {
	const listsR, secret = "awsRoleIdentities: [jump, r, root]", "Secret/a/aso-credential"
	grant := func(spec ...string) []string { return list(fx.Grant("g", fx.Caller, append(spec, everywhere)...)) }
	azure, role := fx.Azure("a", nil), fx.AWS("a", "Role/r")
	decide(t, append(list(fx.Namespace("b"), ofNamespace, global, fx.Role("other", "Role/jump", "{}")), chain...), []decision{
		{name: "a listed role needs no aws block", objects: grant(listsR), target: role, source: roleSource},
		{name: "a role that is not listed", objects: grant(listsR), target: fx.AWS("a", "Role/other"), reason: callerNotGranted, says: list("AWSClusterRoleIdentity/other")},
		{name: "the list does not narrow aws", objects: grant(listsR, "aws: {}"), target: fx.AWS("a", "Role/other"), source: "AWSClusterRoleIdentity/other"},
		{name: "a listed source", objects: grant(listsR), target: fx.AWS("a", "Role/jump"), reason: identityNotGranted},
		{name: "another kind of the same name", objects: grant(listsR), target: fx.AWS("a", "Static/root"), reason: callerNotGranted},
		{name: "a wildcard in the list", objects: grant("awsRoleIdentities: [r, '*']"), target: role, reason: callerNotGranted},

		{name: "enrolled", access: resolver.Enrolled, objects: grant("azure: {}", allowEnrollment), target: azure, source: secret},
		{name: "enrolled, on an older grant", access: resolver.Enrolled, objects: list(fx.GrantAll()), target: azure, reason: callerNotGranted, says: list("allowEnrollment")},
		{name: "enrolled, on the endpoint's grant", access: resolver.Enrolled, objects: grant(listsR, allowEndpoint), target: role, reason: callerNotGranted},
		{
			name: "enrolled, with extras only in an older grant", access: resolver.Enrolled, objects: append(grant("azure: {}", allowEnrollment), fx.GrantAll()),
			target: fx.Azure("b", nil), reason: identityNotGranted, says: list("allowGlobal", "allowEnrollment"),
		},

		{name: "the endpoint", access: resolver.STSEndpoint, objects: grant(listsR, allowEndpoint), target: role, source: roleSource},
		{name: "the endpoint, on an older grant", access: resolver.STSEndpoint, objects: list(fx.GrantAll()), target: role, reason: callerNotGranted, says: list("allowSTSEndpoint")},
		{name: "the endpoint, with the list alone", access: resolver.STSEndpoint, objects: grant(listsR, allowEnrollment), target: role, reason: callerNotGranted},
		{name: "the endpoint, with an aws block", access: resolver.STSEndpoint, objects: grant("aws: {}", allowEndpoint), target: role, reason: callerNotGranted},
		{name: "the endpoint, for Azure", access: resolver.STSEndpoint, objects: grant("azure: {}", listsR, allowEndpoint), target: azure, reason: callerNotGranted},
		{
			name: "the endpoint, with its two fields in two grants", access: resolver.STSEndpoint, target: role, reason: callerNotGranted,
			objects: append(grant(listsR), fx.Grant("h", fx.Caller, everywhere, "aws: {}", allowEndpoint)),
		},
		{
			name: "the endpoint, for an allowed source", access: resolver.STSEndpoint, objects: grant(listsR, allowEndpoint, "aws: {allowSources: ['*']}"),
			target: fx.AWS("a", "Role/jump"), reason: identityNotGranted, says: list("never gives out a source"),
		},
	})
}

func TestWhoMayEnrollAndUseTheEndpoint(t *testing.T) {
	const both, gold = allowEnrollment + ", " + allowEndpoint, "namespaces: {selector: {matchLabels: {tier: gold}}}"
	for name, row := range map[string]struct {
		grant, caller     string
		enrolls, endpoint bool
	}{
		"an older grant":            {grant: fx.Grant("g", deployerOfA, everywhere, "aws: {}")},
		"enrollment alone":          {grant: fx.Grant("g", deployerOfA, everywhere, allowEnrollment), enrolls: true},
		"the endpoint alone":        {grant: fx.Grant("g", deployerOfA, everywhere, allowEndpoint), endpoint: true},
		"for other namespaces":      {grant: fx.Grant("g", deployerOfA, "namespaces: {list: [b]}", both), enrolls: true},
		"explainOnly":               {grant: fx.Grant("g", deployerOfA, everywhere, both, "explainOnly: true"), enrolls: true},
		"another caller":            {grant: fx.Grant("g", fx.Caller, everywhere, both)},
		"disabled":                  {grant: fx.Disabled(fx.Grant("g", deployerOfA, everywhere, both))},
		"invalid":                   {grant: fx.Grant("g", deployerOfA, everywhere, both, "x: y")},
		"a pattern that selects it": {grant: fx.Grant("g", deployers, gold, both), enrolls: true, endpoint: true},
		"a pattern for others":      {grant: fx.Grant("g", deployers, "namespaces: {list: [b]}", both)},
		"named like the pattern":    {grant: fx.Grant("g", deployers, everywhere, both), caller: deployers},
	} {
		r := newResolver(t, open(t, resolver.Kinds{}, row.grant, fx.Namespace("a", "tier: gold")), resolver.Config{})
		enrolled, endpoint, caller := r.For(resolver.Enrolled), r.For(resolver.STSEndpoint), cmp.Or(row.caller, deployerOfA)
		want := map[bool]brokerv1.Reason{false: callerNotGranted}
		if err := enrolled.CheckCaller(t.Context(), caller, "a"); reasonOf(err) != want[row.enrolls] {
			t.Errorf("%s: enrollment gave %v", name, err)
		}
		if err := endpoint.CheckCaller(t.Context(), caller, "a"); reasonOf(err) != want[row.endpoint] {
			t.Errorf("%s: the endpoint gave %v", name, err)
		}
		if enrolled.CheckCaller(t.Context(), caller, "") == nil || endpoint.CheckCaller(t.Context(), caller, "") == nil {
			t.Errorf("%s: an empty namespace was accepted", name)
		}
	}
}

func TestARoleARNSelectsExactlyOneListedIdentity(t *testing.T) {
	const ambiguous = invalid
	// second is another listed identity for the ARN of r.
	second := func(allowed string, more ...string) string {
		return strings.Replace(fx.Role("r", "", allowed, more...), "name: r", "name: second", 1)
	}
	r := fx.Role("r", "", "{list: [a]}")
	var refusals []string
	for name, row := range map[string]struct {
		objects []string
		want    string
		reason  brokerv1.Reason
	}{
		"one":                             {objects: list(r), want: "r"},
		"one for each namespace":          {objects: list(second("{list: [a]}"), fx.Role("r", "", "{list: [b]}")), want: "second"},
		"a disabled one":                  {objects: list(fx.Disabled(r)), reason: brokerv1.ReasonCredentialDisabled},
		"beside one that is not listed":   {objects: list(r, strings.Replace(r, "name: r", "name: unlisted", 1)), want: "r"},
		"beside an invalid other role":    {objects: list(r, fx.Role("second", "", "{}", "durationSeconds: 1")), want: "r"},
		"beside an invalid one for b":     {objects: list(r, second("{list: [b]}", "durationSeconds: 1")), want: "r"},
		"unknown":                         {reason: identityNotGranted},
		"not listed":                      {objects: list(strings.Replace(r, "name: r", "name: unlisted", 1)), reason: identityNotGranted},
		"not admitted":                    {objects: list(fx.Role("r", "", "{list: [b]}")), reason: identityNotGranted},
		"not admitted by its source":      {objects: list(fx.Role("r", "Role/jump", "{}"), fx.Role("jump", "", "{list: [b]}")), reason: identityNotGranted},
		"nor by a disabled source":        {objects: list(fx.Role("r", "Role/jump", "{}"), fx.Disabled(fx.Role("jump", "", "{list: [b]}"))), reason: identityNotGranted},
		"two":                             {objects: list(r, second("{}")), reason: ambiguous},
		"beside a disabled one":           {objects: list(r, fx.Disabled(second("{}"))), reason: ambiguous},
		"beside an invalid one":           {objects: list(r, second("{}", "inlinePolicy: x")), reason: ambiguous},
		"beside an unreadable ARN":        {objects: list(r, strings.Replace(second("{}"), "roleARN", "roleArn", 1)), reason: ambiguous},
		"beside an unreadable list":       {objects: list(r, second("{list: [b, A]}")), reason: ambiguous},
		"beside a misspelt list of users": {objects: list(r, strings.Replace(second("{}"), "allowedNamespaces", "allowedNamespace", 1)), reason: ambiguous},
	} {
		objects := append(row.objects, fx.Namespace("a"), fx.Grant("g", deployers, everywhere, allowEndpoint, "aws: {}", "awsRoleIdentities: [r, second]"),
			fx.Grant("not-for-the-endpoint", deployers, everywhere, "awsRoleIdentities: [unlisted]"))
		r := newResolver(t, open(t, resolver.Kinds{}, append(objects, fx.Controller("{}"))...), resolver.Config{}).For(resolver.STSEndpoint)
		p, err := r.Resolve(t.Context(), deployerOfA, new(testenv.Must(r.ParseRole("a", plan.RoleARN{Text: fx.RoleARN("r")}))))
		var got string
		if err == nil {
			got = strings.TrimPrefix(p.Base().Source, "AWSClusterRoleIdentity/")
		}
		if got != row.want || reasonOf(err) != row.reason {
			t.Errorf("%s: got %q and %v, want %q and %s", name, got, err, row.want, row.reason)
		}
		if reasonOf(err) == identityNotGranted {
			refusals = append(refusals, err.Error())
		}
	}
	if len(slices.Compact(refusals)) != 1 {
		t.Errorf("an unknown role can be told from a forbidden one: %q", refusals)
	}
}

func TestAnEnrolledCallerExplainsWithItsOwnGrantsAndSeesAllOfAnothers(t *testing.T) {
	const onCall, olderOnCall = "on-call.example", "older.example"
	r := newResolver(t, open(t, resolver.Kinds{}, append(list(fx.Namespace("a"), fx.GrantAll(),
		fx.Grant("pods", fx.Caller, everywhere, "awsRoleIdentities: [r]", allowEnrollment, allowEndpoint),
		fx.Grant("on-call", onCall, everywhere, "aws: {}", "explainOnly: true", allowEnrollment),
		fx.Grant("older", olderOnCall, everywhere, "aws: {}", "explainOnly: true"),
	), chain...)...), resolver.Config{}).For(resolver.Enrolled)
	req := testenv.Must(r.Parse(fx.AWS("a", "Role/r"), nil))

	steps, _, err := explain(t, r, onCall, fx.Caller, &req)
	testenv.NoError(t, err)
	details := map[string]string{}
	for _, step := range steps {
		details[step.GetObject()] = step.GetDetail()
	}
	wantMessage(t, details["CallerGrant/all"], "not for enrollment", "allowEnrollment")
	wantMessage(t, details["CallerGrant/pods"], "awsRoleIdentities", "also for enrollment", "also for the STS endpoint")

	for _, asCaller := range list("", fx.Caller) {
		if _, _, err := explain(t, r, olderOnCall, asCaller, &req); reasonOf(err) != callerNotGranted || !strings.Contains(err.Error(), "allowEnrollment") {
			t.Errorf("a grant without allowEnrollment explained for %q: %v", asCaller, err)
		}
	}
	if grants := testenv.Must(r.GrantsOf(t.Context(), fx.Caller)); !slices.Equal(grants, list("pods")) {
		t.Errorf("the enrolled caller has the grants %v", grants)
	}
	watch := r.Watch()
	defer watch.Close()
	source := testenv.Must(r.Parse(fx.AWS("a", "Role/jump"), nil))
	if _, err := watch.Resolve(t.Context(), fx.Caller, &source); reasonOf(err) != callerNotGranted {
		t.Errorf("a watch used a grant without allowEnrollment: %v", err)
	}
}

func TestADisabledNamespaceGetsNothingByAnyWayIn(t *testing.T) {
	const disabled = brokerv1.ReasonCredentialDisabled
	objects := append(list(fx.Disabled(fx.Namespace("a")), fx.Namespace("b"), ofNamespace, global,
		fx.Grant("g", fx.Caller, everywhere, "azure: {allowGlobal: true}", "awsRoleIdentities: [r]", allowEnrollment, allowEndpoint, allowEntra)), chain...)
	says := list("Namespace/a", "credbroker.dev/disabled")
	decide(t, objects, []decision{
		{name: "Azure", target: fx.Azure("a", nil), reason: disabled, says: says},
		{name: "a resource being deleted", target: fx.Azure("a", &brokerv1.AzureTarget{Deleting: true, LastCredential: fx.NamespaceSecret}), reason: disabled},
		{name: "AWS", target: fx.AWS("a", "Role/r"), reason: disabled, says: says},
		{name: "enrolled", access: resolver.Enrolled, target: fx.Azure("a", nil), reason: disabled},
		{name: "the endpoint", access: resolver.STSEndpoint, roleARN: fx.RoleARN("r"), reason: disabled},
		{name: "the Entra endpoint", access: resolver.EntraEndpoint, clientID: fx.GUID("a"), reason: disabled},
		{name: "a stranger learns nothing", caller: "stranger", target: fx.Azure("a", nil), reason: callerNotGranted},
		{name: "another namespace", target: fx.AWS("b", "Role/r"), source: roleSource},
	})
}

func TestAnExplanationSaysWhetherTheCallerItselfWasRefused(t *testing.T) {
	const onCall = "on-call.example"
	r := newResolver(t, open(t, resolver.Kinds{}, fx.GrantAll(), fx.Grant("on-call", onCall, everywhere, "azure: {}", "explainOnly: true")), resolver.Config{})
	req := testenv.Must(r.Parse(fx.Azure("missing", nil), nil))
	for callers, want := range map[[2]string]bool{
		{fx.Caller}: true, {onCall}: true, {onCall, "stranger"}: true, {"stranger"}: false, {fx.Caller, onCall}: false,
	} {
		if e := testenv.Must(r.Explain(t.Context(), callers[0], callers[1], &req)); e.Authorized != want || e.Refusal == nil {
			t.Errorf("%q: got %+v, want a refusal with Authorized %t", callers, e, want)
		}
	}
}
