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

const roleSource = "AWSClusterRoleIdentity/r"

func asCAPA(document string) string {
	return strings.Replace(document, "credbroker.dev/v1alpha1", "infrastructure.cluster.x-k8s.io/v1beta2", 1)
}

func TestAllowedNamespaces(t *testing.T) {
	const gold = "selector: {matchLabels: {tier: gold}}"
	var rows []decision
	// Namespace a is listed where there is a list, b is gold, and c is neither.
	for _, row := range []struct{ allowed, ours, capas string }{
		{"null", "", ""},
		{"{list: []}", "", ""},
		{"{selector: {matchLabels: {}}}", "", ""},
		{"{}", "abc", "abc"},
		{"{selector: {}}", "", "abc"},
		{"{selector: null}", "", "abc"},
		{"{list: null}", "", "abc"},
		{"{list: null, selector: {}}", "", "abc"},
		{"{list: [], selector: {}}", "", ""},
		{"{list: [a], selector: {}}", "a", "a"},
		{"{list: [a]}", "a", "a"},
		{"{" + gold + "}", "b", "b"},
		{"{list: [a], " + gold + "}", "ab", "ab"},
		{"{selector: {matchLabels: {kubernetes.io/metadata.name: c}}}", "c", "c"},
		{"{lists: [a]}", "!", "!"},
		{"{selector: {matchLables: {tier: gold}}}", "!", "!"},
		{"{list: ['*']}", "!", "!"},
	} {
		for _, namespace := range list("a", "b", "c") {
			for admitted, capa := range map[*string]bool{&row.ours: false, &row.capas: true} {
				d := decision{
					name: fmt.Sprintf("%s in %s, capa=%v", row.allowed, namespace, capa), kinds: resolver.Kinds{CAPA: capa},
					objects: list(fx.Controller(row.allowed)), target: fx.AWS(namespace, ""), source: "AWSClusterControllerIdentity/default",
				}
				if capa {
					d.objects[0] = asCAPA(d.objects[0])
				}
				if *admitted == "!" {
					d.reason, d.says = invalid, list("spec.allowedNamespaces")
				} else if !strings.Contains(*admitted, namespace) {
					d.reason = brokerv1.ReasonNamespaceNotAllowed
				}
				rows = append(rows, d)
			}
		}
	}
	rows = append(rows, decision{
		name: "absent", objects: list(fx.Object("AWSClusterControllerIdentity", "name: default")), target: fx.AWS("a", ""), reason: brokerv1.ReasonNamespaceNotAllowed,
	})
	decide(t, list(fx.GrantAll(), fx.Namespace("a"), fx.Namespace("b", "tier: gold"), fx.Namespace("c")), rows)
}

func TestEveryLinkOfAChainIsChecked(t *testing.T) {
	chain := func(links int) []string {
		objects, source := []string(nil), "Static/root"
		for i := range links - 2 {
			objects, source = append(objects, fx.Role(fmt.Sprint("l", i), source, "{}")), fmt.Sprint("Role/l", i)
		}
		return append(objects, fx.Role("r", source, "{}"))
	}
	lasts := func(seconds int32) func(*testing.T, *plan.Plan) {
		return func(t *testing.T, p *plan.Plan) {
			if got := p.AWS().Role.DurationSeconds; got != seconds {
				t.Errorf("the session lasts %d s, want %d", got, seconds)
			}
		}
	}
	inAccount := func(account string) *brokerv1.Target {
		target := fx.AWS("a", "Role/r")
		target.GetAws().AccountId = account
		return target
	}
	jump := fx.Role("jump", "Static/root", "{}")
	rows := []decision{
		{name: "eight links", objects: chain(8), verify: lasts(3600)},
		{name: "nine links", objects: chain(9), reason: invalid, says: list("more than 8")},
		{name: "a cycle", objects: list(fx.Role("r", "Role/s", "{}"), fx.Role("s", "Role/r", "{}")), reason: invalid, says: list("cycle")},
		{name: "a long first hop", objects: list(fx.Role("r", "Static/root", "{}", "durationSeconds: 7200")), verify: lasts(7200)},
		{name: "a long second hop", objects: list(jump, fx.Role("r", "Role/jump", "{}", "durationSeconds: 7200")), verify: lasts(3600)},
		{name: "the leaf does not admit it", objects: list(fx.Role("r", "Static/root", "{list: [b]}")), reason: brokerv1.ReasonNamespaceNotAllowed, says: list(roleSource, "allowedNamespaces")},
		{
			name: "the middle does not", objects: list(fx.Role("r", "Role/jump", "{}"), fx.Role("jump", "Static/root", "{list: [b]}")),
			reason: brokerv1.ReasonSourceNotAllowed, says: list("AWSClusterRoleIdentity/jump", roleSource),
		},
		{name: "the controller by default", objects: list(fx.Role("r", "", "{}"), fx.Controller("{}"))},
		{name: "the controller does not admit it", objects: list(fx.Role("r", "", "{}"), fx.Controller("{list: [b]}")), reason: brokerv1.ReasonSourceNotAllowed},
		{name: "there is no controller identity", objects: list(fx.Role("r", "", "{}")), reason: notFound, says: list("AWSClusterControllerIdentity/default")},
		{name: "a namespaced source", objects: list(fx.Role("r", "ServiceAccount/aws-workload", "{}"), fx.WebIdentity("a", "w")), reason: invalid, says: list("sourceIdentityRef.kind")},
		{
			name: "two partitions", objects: list(jump, strings.Replace(fx.Role("r", "Role/jump", "{}"), "arn:aws:", "arn:aws-cn:", 1)),
			reason: invalid, says: list("aws-cn", "partition"),
		},
		{name: "the recorded account", objects: chain(2), target: inAccount(fx.Account)},
		{name: "another account", objects: chain(2), target: inAccount("999999999999"), reason: brokerv1.ReasonAccountMismatch, says: list(fx.Account, "999999999999")},
	}
	for i := range rows {
		rows[i].source = roleSource
		if rows[i].target == nil {
			rows[i].target = fx.AWS("a", "Role/r")
		}
	}
	decide(t, list(fx.GrantAll(), fx.Namespace("a"), fx.Static("root", "{}"), fx.Keys("root", "root")), rows)
}

func TestStaticKeysAreFoundAndRead(t *testing.T) {
	const source = "AWSClusterStaticIdentity/root"
	target, identity := fx.AWS("a", "Static/root"), fx.Static("root", "{}")
	keys := func(entries ...string) []string {
		return list(identity, fx.Secret(fx.BrokerNamespace, "root-keys", entries...))
	}
	decide(t, list(fx.GrantAll(), fx.Namespace("a")), []decision{
		{name: "keys in lower case", objects: keys("accessKeyID: AKIA", "secretAccessKey: PLANTED"), target: target, source: source},
		{name: "two spellings that differ", objects: keys("accessKeyID: A", "AccessKeyID: B", "SecretAccessKey: PLANTED"), target: target, reason: invalid},
		{name: "the shell's spelling", objects: keys("AWS_ACCESS_KEY_ID: A", "SecretAccessKey: PLANTED"), target: target, reason: invalid, says: list("rename AWS_ACCESS_KEY_ID")},
		{name: "no Secret", objects: list(identity), target: target, reason: notFound, says: list("spec.secretRef", "Secret/credbroker-system/root-keys")},
		{
			name: "CAPA's reference", kinds: resolver.Kinds{CAPA: true}, target: target, source: source,
			objects: list(asCAPA(strings.Replace(identity, "{name: root-keys}", "root-keys", 1)), fx.Secret("capa-system", "root-keys", "AccessKeyID: A", "SecretAccessKey: B")),
		},
		{name: "ours, where CAPA's are read", kinds: resolver.Kinds{CAPA: true}, objects: list(identity, fx.Keys("root", "root")), target: target, reason: notFound},
	})
}

func TestAServiceAccountIdentityIsItsNamespacesAlone(t *testing.T) {
	const source = "AWSServiceAccountIdentity/a/aws-workload"
	target := fx.AWS("a", "ServiceAccount/aws-workload")
	decide(t, list(fx.Grant("g", fx.Caller, everywhere, "aws: {}"), fx.Namespace("a")), []decision{
		{name: "its own", objects: list(fx.WebIdentity("a", "w")), target: target, source: source, verify: subjectIs("system:serviceaccount:a:aws-workload")},
		{name: "another's", objects: list(fx.WebIdentity("b", "w")), target: target, reason: notFound},
		{name: "the API server's audience", objects: list(fx.WebIdentity("a", "w", "audiences: [kubernetes]")), target: target, reason: invalid, says: list("--aws-audiences")},
		{name: "another ServiceAccount", objects: list(fx.WebIdentity("a", "w", "serviceAccountName: admin")), target: target, reason: invalid, says: list("--federation-service-accounts")},
		{name: "an external ID", objects: list(fx.WebIdentity("a", "w", "externalID: xy")), target: target, reason: invalid},
	})
}

func TestSTSsLimitsAreCheckedByField(t *testing.T) {
	var rows []decision
	for field, says := range map[string]string{
		"sessionName: a b":                                    "spec.sessionName",
		"durationSeconds: 899":                                "from 900 to 43200",
		"durationSeconds: 43201":                              "from 900 to 43200",
		"durationSeconds: '900'":                              "without quotes",
		"externalID: 'PLANTED!'":                              "spec.externalID",
		"externalId: PLANTED":                                 "did you mean externalID?",
		"sourceIdentity: x":                                   "spec.sourceIdentity",
		"inlinePolicy: ' '":                                   "is not JSON",
		"inlinePolicy: ''":                                    "or none",
		"policyARNs: null":                                    "spec.policyARNs is blank",
		"externalID:PLANTED":                                  "externalID has run into its value",
		"inlinePolicy: null":                                  "spec.inlinePolicy is blank",
		"inlinePolicy: {Version: x}":                          "put it in quotes",
		"policyARNs: [ReadOnly]":                              "spec.policyARNs[0]",
		"tags: {'aws:x': y}":                                  `"aws:"`,
		"tags: {team: a, Team: b}":                            "only in case",
		"tags: {a: b}, transitiveTags: [c]":                   "spec.transitiveTags[0]",
		"inlinePolicy: '{" + strings.Repeat(" ", 2048) + "}'": "at most 2048",
	} {
		rows = append(rows, decision{name: says, objects: list(fx.Role("r", "", "{}", field)), target: fx.AWS("a", "Role/r"), reason: invalid, says: list(says)})
	}
	long := strings.Repeat("n", 100)
	rows = append(rows, decision{
		name: "a default session name is cut to fit", target: fx.AWS("a", "Role/"+long), source: "AWSClusterRoleIdentity/" + long,
		objects: list(fx.Object("AWSClusterRoleIdentity", "name: "+long, "allowedNamespaces: {}", "roleARN: '"+fx.RoleARN("path/r")+"'", "externalID: 00123")),
		verify: func(t *testing.T, p *plan.Plan) {
			if role := p.AWS().Role; role.SessionName != ("credbroker-" + long)[:64] || role.ExternalID.Reveal() != "00123" {
				t.Errorf("got %q and the external ID %q", role.SessionName, role.ExternalID.Reveal())
			}
		},
	})
	decide(t, list(fx.GrantAll(), fx.Namespace("a"), fx.Controller("{}")), rows)
}
