package report_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
	"github.com/credbroker/credbroker/resolver/report"
)

func list[T any](items ...T) []T { return items }

var forReport = folder.Options{Kinds: resolver.Kinds{KeepManifests: true}}

func open(t testing.TB, documents ...string) *resolver.Resolver {
	t.Helper()
	options := forReport
	options.Stdin = strings.NewReader(fx.Join(slices.Concat(documents, list("{apiVersion: v1, kind: ConfigMap}"))...)) // so that it is never empty
	reader, err := folder.Open(list("-"), options)
	testenv.NoError(t, err)
	return testenv.Must(resolver.New(reader, resolver.Config{AWSAudiences: list("sts.amazonaws.com", "other")}))
}

func newReport(t testing.TB, documents ...string) *report.Report {
	t.Helper()
	return testenv.Must(report.New(t.Context(), open(t, documents...)))
}

func compare(t testing.TB, before, after []string) *report.Diff {
	t.Helper()
	return testenv.Must(report.Compare(t.Context(), newReport(t, before...), newReport(t, after...)))
}

func TestAReportAndADiffStopWithTheirCaller(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := report.New(ended, open(t, fx.GrantAll())); !errors.Is(err, context.Canceled) {
		t.Errorf("a report ends with %v", err)
	}
	if _, err := report.Compare(ended, newReport(t), newReport(t, fx.GrantAll())); !errors.Is(err, context.Canceled) {
		t.Errorf("a diff ends with %v", err)
	}
}

func TestAReportSaysWhoGetsWhat(t *testing.T) {
	rp := newReport(t,
		fx.Grant("tenants", "spiffe://cluster.local/ns/{namespace}/sa/deployer", "namespaces: {list: [a, b]}", "azure: {}", "aws: {}"),
		fx.AzureIDs("a", fx.NamespaceSecret, "a"), fx.AzureSecret("b", fx.NamespaceSecret, "b", "AUTH_MODE: x"), fx.Secret("b", "tls", "tls.key: x"),
		fx.Controller("{list: [a]}"), fx.Role("jump", "", "{}"), fx.Role("r", "Role/jump", "{list: [a, b]}", "durationSeconds: 7200"),
	)
	want := []report.Namespace{
		{
			Name: "a", Azure: "Secret/a/aso-credential", AzureMethod: brokerv1.Method_METHOD_WORKLOAD_IDENTITY, Callers: list("spiffe://cluster.local/ns/a/sa/deployer"),
			AWS: list("AWSClusterControllerIdentity/default", "AWSClusterRoleIdentity/jump", "AWSClusterRoleIdentity/r"),
		},
		{Name: "b", AzureRefusal: brokerv1.ReasonCredentialInvalid, Callers: list("spiffe://cluster.local/ns/b/sa/deployer")},
	}
	if diff := cmp.Diff(want, rp.Namespaces); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(list(report.Trust{
		Object: "Secret/a/aso-credential", Principal: fx.GUID("a"), Subject: "system:serviceaccount:a:aso-workload", Audiences: []string{"api://AzureADTokenExchange"},
	}), rp.Trust); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(list("AWSClusterControllerIdentity/default", "AWSClusterRoleIdentity/jump"), rp.Sources); diff != "" {
		t.Error(diff)
	}
	if len(rp.Errors) != 1 || rp.Errors[0].Field != "AUTH_MODE" || rp.Errors[0].Line != 22 {
		t.Errorf("the errors are %+v", rp.Errors)
	}
	testenv.WantMentions(t, fmt.Sprint(rp.Warnings), "admits every namespace", "cut to 3600", "lists namespace b, which its source")
}

// These mistakes stand in published examples, which people copy. Each is made here in
// our own example.
func TestCopiedMistakesAreNamedWithTheirLineAndFix(t *testing.T) {
	example, err := os.ReadFile(testenv.Path("deploy", "examples", "aws-identities.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []struct{ right, wrong, field, fix string }{
		{"allowedNamespaces:\n    all: true", "allowedNamespaces:{}", "allowedNamespaces", "a space after its colon"},
		{"list:\n      - test", `list: "test"`, "spec.allowedNamespaces.list", `after "- "`},
		{"policyARNs:\n    - arn:aws:iam::123456789012:policy/RestrictedCAPAPolicy", `policyARNs: '["RestrictedCAPAPolicy"]'`, "spec.policyARNs", "must be a list, not a string"},
		{"tags:\n    company: acme industries\n    product: cluster-spinner", `tags: '["company": "acme industries"]'`, "spec.tags", `as "key: value"`},
		{`inlinePolicy: '{"Version"`, `inlinePolicy: '{[...], "Version"`, "spec.inlinePolicy", "is not JSON"},
		{"roleARN: arn:aws:iam::123456789012:", "roleARN: arn:aws:iam::123456789:", "spec.roleARN", "12-digit account"},
		{"  secretRef:", "  clusterSelector:\n  secretRef:", "spec.clusterSelector", "remove it, or use one of allowedNamespaces"},
		{
			"sourceIdentityRef:\n    kind: AWSClusterStaticIdentity\n    name: test-account", "sourceIdentityRef:\n    kind: AWSClusterStaticIdentity\n    name: test-account-creds",
			"spec.sourceIdentityRef", "not its Secret",
		},
	} {
		t.Run(row.field, func(t *testing.T) {
			before, after, ok := strings.Cut(string(example), row.right)
			if !ok {
				t.Fatalf("the example has no %q", row.right)
			}
			var found []string
			reader, err := folder.Open(list(fx.Write(t, t.TempDir(), "aws.yaml", before+row.wrong+after)), forReport)
			if err != nil {
				found = list(err.Error())
			} else {
				rp := testenv.Must(report.New(t.Context(), testenv.Must(resolver.New(reader, resolver.Config{}))))
				for _, f := range rp.Errors {
					found = append(found, fmt.Sprintf("%s:%d: %s %s", f.File, f.Line, f.Field, f.Message))
				}
			}
			if len(found) == 0 {
				t.Fatal("nothing was reported")
			}
			testenv.WantMentions(t, found[0], fmt.Sprintf("aws.yaml:%d: ", strings.Count(before, "\n")+1), row.field, row.fix)
		})
	}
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
		rp := newReport(t, objects...)
		check := func(findings []report.Finding, want string) {
			var found []string
			for _, f := range findings {
				if f.Field != "spec.allowedNamespaces" && f.Code != "unmarked-jump-role" && f.Code != "missing-service-account" {
					found = append(found, f.Field+" "+f.Message)
				}
			}
			if (len(found) == 0) != (want == "") || !strings.Contains(strings.Join(found, "\n"), want) {
				t.Errorf("%s: got %q, want %q", name, found, want)
			}
		}
		check(rp.Errors, row.wantError)
		check(rp.Warnings, row.wantWarning)
	}
}
