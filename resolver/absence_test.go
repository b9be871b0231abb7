package resolver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
)

func withMetadata(document, entry string) string {
	return strings.Replace(document, "metadata: {", "metadata: {"+entry+", ", 1)
}

func (e edited) reason(target *brokerv1.Target) brokerv1.Reason {
	_, err := e.Resolve(e.t.Context(), fx.Caller, new(testenv.Must(e.Parse(target, nil))))
	return reasonOf(err)
}

func TestABlankFieldThatNarrowsIsInvalid(t *testing.T) {
	role := func(allowed string, more ...string) []string { return list(fx.Role("r", "", allowed, more...)) }
	rows := []decision{
		{objects: role("{}", "tags: null"), says: list("spec.tags is blank")},
		{objects: role("{}", "tags: {team: null}"), says: list("spec.tags.team is blank")},
		{objects: role("{}", "durationSeconds: null"), says: list("spec.durationSeconds is blank")},
		{objects: role("{}", "durationSeconds: 0"), says: list("spec.durationSeconds is 0")},
		{objects: role("{}", "sourceIdentityRef: null"), says: list("spec.sourceIdentityRef is blank")},
		{objects: role("{selector: {matchLabels: {env: prod, team: null}}}"), says: list("selector.matchLabels.team is blank")},
		{objects: role("{selector: {matchLabels: {env: prod}, matchExpressions: null}}"), says: list("selector.matchExpressions is blank")},
		{objects: role("{selector: {matchLabels: null, matchExpressions: [{key: env, operator: Exists}]}}"), says: list("selector.matchLabels is blank")},
		{objects: role("{selector: {matchExpressions: [{key: env, operator: NotIn, values: [null]}]}}"), says: list("values[0] is blank")},
		{objects: role("{selector: {matchExpressions: [{key: env, operator: NotIn, values: ['']}]}}"), says: list("values[0] is blank")},
		{objects: append(role("{selector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}}"), fx.Namespace("b", "env: null")),
			target: fx.AWS("b", "Role/r"), says: list("metadata.labels.env is blank")},
		{objects: list(fx.Object("AWSClusterStaticIdentity", "name: s", "allowedNamespaces: {}", "secretRef: {name: s-keys, namespace: null}"), fx.Keys("s", "s")),
			target: fx.AWS("a", "Static/s"), says: list("spec.secretRef.namespace is blank")},
	}
	for i := range rows {
		rows[i].name, rows[i].reason = rows[i].says[0], invalid
		if rows[i].target == nil {
			rows[i].target = fx.AWS("a", "Role/r")
		}
	}
	noPolicy := role("{all: true}", "inlinePolicy: none", "policyARNs: []", "tags: {}")
	decide(t, list(fx.GrantAll(), fx.Namespace("a", "env: prod"), fx.Controller("{}")), append(rows,
		decision{name: "all of it written out", objects: noPolicy, target: fx.AWS("a", "Role/r"), source: roleSource},
		decision{name: "all: false", objects: role("{all: false}"), target: fx.AWS("a", "Role/r"), reason: brokerv1.ReasonNamespaceNotAllowed},
		decision{name: "all: null", objects: role("{all: null}"), target: fx.AWS("a", "Role/r"), reason: brokerv1.ReasonNamespaceNotAllowed},
		decision{name: "all beside a list", objects: role("{all: true, list: [b]}"), target: fx.AWS("a", "Role/r"), reason: invalid, says: list("cannot be combined")},
	))
}

func TestAStopCountsAsALabelAndMisspelt(t *testing.T) {
	var rows []decision
	for _, entry := range list(
		"labels: {credbroker.dev/disabled: x}", "annotations: {credbroker.dev/disable: x}", "labels: {credbroker.dev/Disable: x}",
		"annotations: {credbroker.io/disabled: x}", "annotations: {credbrokr.dev/disabled: x}", "annotations: {credbroker/disabled: x}",
	) {
		place, key, _ := strings.Cut(strings.TrimSuffix(entry, ": x}"), "s: {")
		rows = append(rows, decision{
			name: entry, objects: list(withMetadata(ofNamespace, entry)), target: fx.Azure("a", nil),
			reason: brokerv1.ReasonCredentialDisabled, says: list("remove its " + place + " " + key),
		})
	}
	for _, entry := range list("labels: {other.dev/disabled: x}", "labels: {disabled: x}", "annotations: {credbroker.dev/enabled: x}") {
		rows = append(rows, decision{name: entry, objects: list(withMetadata(ofNamespace, entry)), target: fx.Azure("a", nil), source: "Secret/a/aso-credential"})
	}
	decide(t, list(fx.GrantAll()), rows)
}

func TestAJumpRoleStaysASourceUntilThatIsLifted(t *testing.T) {
	base := list(fx.Grant("g", fx.Caller, everywhere, "aws: {}"), fx.Namespace("a"), fx.Controller("{}"))
	jump, behind, target := fx.Role("jump", "", "{}"), fx.Role("r", "Role/jump", "{}"), fx.AWS("a", "Role/jump")
	marked := func(value string) string {
		return withMetadata(jump, fmt.Sprintf("annotations: {credbroker.dev/jump-role: %q}", value))
	}
	testenv.InVirtualTime(t, func(t *testing.T) {
		r := newEdited(t, append(base, jump)...)
		for _, step := range []struct {
			name     string
			roles    []string
			isSource bool
		}{
			{"alone", list(jump), false},
			{"with a role behind it", list(jump, behind), true},
			{"that role is deleted", list(jump), true},
			{"it is edited", list(fx.Role("jump", "", "{list: [a]}")), true},
			{"it is disabled", list(fx.Disabled(jump)), true},
			{"and enabled", list(jump), true},
			{"lifted", list(marked("false")), false},
			{"the annotation is removed again", list(jump), false},
			{"lifted, with a role behind it", list(marked("false"), behind), true},
			{"and without", list(marked("false")), false},
			{"marked", list(marked("true")), true},
			{"the mark is only removed", list(jump), true},
			{"deleted", nil, true},
			{"made again", list(jump), false},
		} {
			r.write(append(step.roles, base...)...)
			if reason := r.reason(target); (reason != "") != step.isSource {
				t.Errorf("%s: got %q", step.name, reason)
			}
		}
	})
	decide(t, base, []decision{
		{name: "marked, after a restart", objects: list(marked("true")), target: target, reason: identityNotGranted, says: list("credbroker.dev/jump-role")},
		{name: "a blank mark", objects: list(marked("")), target: target, reason: identityNotGranted},
		{name: "a misspelt mark", objects: list(withMetadata(jump, "labels: {credbroker.dev/jumprole: 'true'}")), target: target, reason: identityNotGranted},
	})
}

func TestNobodyFallsToTheGlobalCredentialWhileAManifestIsBlank(t *testing.T) {
	for content, want := range map[string]brokerv1.Reason{
		"": brokerv1.ReasonNotSynced, "\r\n": brokerv1.ReasonNotSynced, "\xff\xfe": brokerv1.ReasonNotSynced, "# nothing to render\n": "",
	} {
		dir := t.TempDir()
		fx.Write(t, dir, "objects.yaml", fx.GrantAll(), global, ofNamespace, fx.Namespace("a"), fx.Namespace("b"))
		path := filepath.Join(dir, "b.yaml")
		testenv.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		r := edited{newResolver(t, testenv.Must(folder.Open([]string{dir}, folder.Options{})), resolver.Config{}), t, dir}
		if own, other := r.reason(fx.Azure("a", nil)), r.reason(fx.Azure("b", nil)); own != "" || other != want {
			t.Errorf("%q: a tenant with a Secret gets %q, and one without %q", content, own, other)
		}
		testenv.NoError(t, os.Remove(path))
		testenv.Must(r.Reader().View(t.Context(), true))
		if reason := r.reason(fx.Azure("b", nil)); reason != "" {
			t.Errorf("%q: once the file is deleted, got %s", content, reason)
		}
	}
}

func TestABlankManifestFreesNoNamespaceAndNoJumpRole(t *testing.T) {
	dir := t.TempDir()
	fx.Write(t, dir, "blank.yaml")
	fx.Write(t, dir, "objects.yaml", fx.Grant("g", fx.Caller, everywhere, "azure: {}", "aws: {}"), ofNamespace, fx.Namespace("b"), fx.Controller("{}"),
		fx.Role("unmarked", "", "{}"), withMetadata(fx.Role("lifted", "", "{}"), "annotations: {credbroker.dev/jump-role: 'false'}"))
	r := edited{newResolver(t, testenv.Must(folder.Open([]string{dir}, folder.Options{})), resolver.Config{}), t, dir}
	for target, want := range map[*brokerv1.Target]brokerv1.Reason{
		fx.Azure("a", nil): brokerv1.ReasonNotSynced, fx.AWS("b", "Role/unmarked"): brokerv1.ReasonNotSynced, fx.AWS("b", "Role/lifted"): "",
	} {
		if got := r.reason(target); got != want {
			t.Errorf("%v: got %q, want %q", target, got, want)
		}
	}
}

func TestAGroupThatIsMisspeltOrStoppedLeadsToNoBroaderCredential(t *testing.T) {
	target := fx.Azure("a", fx.In("group"))
	decide(t, list(fx.GrantAll(), ofGroup, ofNamespace), []decision{
		{name: "misspelt", objects: list(strings.Replace(group, "credential-from", "credential-form", 1)), target: target, reason: invalid, says: list("credential-form")},
		{name: "another prefix", objects: list(strings.Replace(group, "serviceoperator.azure.com", "credbroker.dev", 1)), target: target, reason: invalid},
		{name: "a label", objects: list(strings.Replace(group, "annotations", "labels", 1)), target: target, reason: invalid, says: list("has the label")},
		{name: "a label too", objects: list(withMetadata(group, "labels: {credential-from: x}")), target: target, source: "Secret/a/of-group"},
		{name: "stopped", objects: list(withMetadata(group, "labels: {credbroker.dev/disabled: x}")), target: target, reason: brokerv1.ReasonCredentialDisabled},
	})
}

func TestWhatCheckIsWarnedOf(t *testing.T) {
	grant := func(spec ...string) string { return fx.Grant("g", fx.Caller, append(spec, everywhere)...) }
	gov := func(policy string) string {
		return strings.Replace(fx.Role("r", "", "{all: true}", `inlinePolicy: '{"Statement": [{"Resource": "`+policy+`"}]}'`), "arn:aws:iam", "arn:aws-us-gov:iam", 1)
	}
	for document, want := range map[string]string{
		grant("aws: {}", "awsRoleIdentities: [r]"):                                "roles-beside-aws spec.awsRoleIdentities",
		grant("aws: {}", "awsRoleIdentities: [r]", allowEndpoint):                 "",
		grant("awsRoleIdentities: [r]"):                                           "",
		grant("aws: {}", allowEntra):                                              "no-effect spec.allowEntraEndpoint",
		grant("azure: {}", "allowEntraAudience: true"):                            "no-effect spec.allowEntraAudience",
		grant("azure: {allowIdentities: ['*']}", allowAudience):                   "no-effect spec.azure.allowIdentities",
		fx.Grant("g", anyAccount, everywhere, "azure: {}", allowAudience):         "no-effect spec.callers",
		fx.Controller("{}"):                                                       "all-namespaces spec.allowedNamespaces",
		fx.Controller("{all: true}"):                                              "",
		fx.Disabled(ofNamespace):                                                  "",
		fx.Namespace("a", "credbroker.dev/allow-purge: 'true'"):                   "",
		fx.Namespace("a", "credbroker.dev/disabled: x"):                           "misplaced-key metadata.labels.credbroker.dev/disabled",
		fx.Namespace("a", "credbroker.dev/stop: x"):                               "unknown-key metadata.labels.credbroker.dev/stop",
		withMetadata(ofNamespace, "annotations: {credbroker.dev/allow-purge: x}"): "unknown-key metadata.annotations.credbroker.dev/allow-purge",
		gov("arn:aws:s3:::b"):                                                     "wrong-partition spec.inlinePolicy",
		gov("arn:aws-us-gov:s3:::b"):                                              "",
		gov("arn:*:s3:::b"):                                                       "",
	} {
		var got []string
		for _, o := range testenv.Must(testenv.Must(open(t, resolver.Kinds{}, document).View(t.Context(), false)).List(t.Context(), "")) {
			for _, w := range o.Warnings {
				got = append(got, w.Code+" "+w.Field)
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s\ngot %q, want %q", document, got, want)
		}
	}
}
