package check_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/check"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver/report"
)

// run runs check with documents on its standard input.
func run(documents []string, args ...string) (stdout string, err error) {
	var out strings.Builder
	cmd := check.NewCommand()
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return cliflags.ApplyEnvironment(cmd.Flags()) }
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetIn(strings.NewReader(fx.Join(documents...)))
	cmd.SetOut(&out)
	cmd.SetArgs(args)
	err = cmd.Execute()
	return out.String(), err
}

type jsonOutput struct {
	Errors, Warnings, Notes []report.Finding
	Namespaces              []struct {
		Azure       string
		AzureMethod string `json:"azure_method"`
	}
	Access []struct{ Source string }
	Diff   *struct{ Gains, Losses []struct{ Source string } }
}

// runJSON checks standard input, and reports whether the exit code would be 1.
func runJSON(t *testing.T, documents []string, args ...string) (result jsonOutput, failed bool) {
	t.Helper()
	stdout, err := run(documents, append(args, "-", "--output=json")...)
	if err != nil && !errors.Is(err, output.ErrReported) {
		t.Fatal(err)
	}
	testenv.NoError(t, json.Unmarshal([]byte(stdout), &result))
	if strings.Contains(stdout, "PLANTED") {
		t.Errorf("a secret is in %s", stdout)
	}
	return result, err != nil
}

func list[T any](items ...T) []T { return items }

func sealed(namespace, name, ciphertext string) string {
	return fmt.Sprintf("{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {namespace: %s, name: %s}, spec: {encryptedData: {key: %s}}}",
		namespace, name, ciphertext)
}

func serviceAccount(name string) string {
	return "{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: a, name: " + name + "}}"
}

func withCertificate(secret string, expires time.Time) string {
	return fx.WithCertificate(secret, fx.CertificateUntil(expires))
}

func TestEachFindingHasItsDocumentedCodeAndSeverity(t *testing.T) {
	const day = 24 * time.Hour
	base := list(fx.Namespace("a"), fx.Namespace("b"), fx.GrantAll(), fx.Controller(onlyA))
	with := func(documents ...string) []string { return slices.Concat(base, documents) }
	credential := fx.AzureIDs("a", fx.NamespaceSecret, "a")
	password, recorded := fx.AzureSecret("a", fx.NamespaceSecret, "a"), keyVault(", annotations: {serviceoperator.azure.com/resource-id: x}")
	expiring := func(left time.Duration) string {
		return annotated(password, "credbroker.dev/expires: '"+time.Now().Add(left).Format(time.RFC3339)+"'")
	}
	entra := func(ownAudience string) string {
		return fx.Grant("g", "spiffe://cluster.local/ns/a/sa/app", "namespaces: "+onlyA, "azure: {}", "allowEntraEndpoint: true", "allowEntraAudience: "+ownAudience)
	}
	federated := func(name string) string {
		return fx.AzureIDs("a", name, "a", "AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: app")
	}
	jump := func(spec ...string) string {
		return annotated(fx.Role("jump", "", onlyA, spec...), "credbroker.dev/jump-role: 'true'")
	}
	cases := []struct {
		want      string // "SEVERITY CODE" of every finding
		documents []string
		flag      string
	}{
		{want: "", documents: base},
		{want: "", documents: with(credential, serviceAccount("aso-workload"))},
		{want: "", documents: with(withCertificate(credential, time.Now().Add(31*day)))},
		{want: "", documents: with(sealed("a", "database", "AgB1"))},
		{want: "error unusable-file", documents: list("{")},
		{want: "error invalid-object", documents: with(fx.Role("r", "", onlyA, "externalId: x"))},
		{want: "error missing-reference", documents: with(fx.Role("r", "Static/absent", onlyA))},
		{want: "error missing-reference", documents: with(fx.SharedReference("a", "s", "absent"))},
		{want: "warning all-namespaces", documents: with(fx.Role("r", "", "{}"))},
		{want: "warning no-effect", documents: with(fx.Role("r", "", "{list: []}"))},
		{want: "warning no-effect", documents: with(fx.Grant("g", fx.Caller, "namespaces: "+onlyA))},
		{want: "warning no-effect", documents: with(fx.Grant("g", fx.Caller, "namespaces: "+onlyA, "aws: {}", "allowSTSEndpoint: true"))},
		{want: "warning no-grant", documents: list(fx.Namespace("a"))},
		{want: "warning empty-input, warning no-grant", documents: list("{apiVersion: v1, kind: ConfigMap}")},
		{want: "warning credential-expired", documents: with(expiring(-day))},
		{want: "warning credential-expiring", documents: with(expiring(2 * day))},
		{want: "", documents: with(expiring(31 * day))},
		{want: "warning invalid-expiry", documents: with(annotated(password, "credbroker.dev/expires: soon"))},
		{want: "error roles-beside-aws", documents: with(fx.Role("r", "", onlyA), fx.Grant("g", fx.Caller, "namespaces: "+onlyA, "aws: {}", "awsRoleIdentities: [r]"))},
		{want: "warning unknown-key", documents: with(annotated(password, "credbroker.dev/owner: x"))},
		{want: "warning disabled, warning misplaced-key", documents: with(fx.Namespace("c", "credbroker.dev/disabled: x"))},
		{want: "warning wrong-partition", documents: with(fx.Role("r", "", onlyA, `inlinePolicy: '{"Resource": "arn:aws-cn:s3:::b"}'`))},
		{want: "", documents: with(password, entra("false"))},
		{want: "warning not-ready-for-entra", documents: with(password, entra("true"))},
		{want: "", documents: with(federated(fx.NamespaceSecret), serviceAccount("app"), entra("true")), flag: "--federation-service-accounts=app"},
		{want: "warning not-ready-for-entra, warning not-ready-for-entra", documents: with(federated("one"), federated("two"), serviceAccount("app"), entra("true")), flag: "--federation-service-accounts=app"},
		{want: "warning not-ready-for-entra", documents: with(credential, entra("true")), flag: "--azure-shared-federation=a"},
		{want: "warning no-effect", documents: with(fx.Disabled(keyVault("")))},
		{want: "warning unmarked-jump-role", documents: with(fx.Role("jump", "", onlyA) + "\nstatus: {conditions: [{type: JumpRole}]}")},
		{want: "warning listeners-differ", documents: with(password, fx.SharedIdentity("a", onlyA), entra("false"))},
		{want: "warning near-name", documents: with(fx.AzureSecret("a", "aso-credentials", "a"))},
		{want: "warning suspect-value", documents: with(strings.Replace(password, fx.Password("a"), "${PASSWORD}", 1))},
		{want: "warning unmarked-jump-role", documents: with(fx.Role("jump", "", onlyA), fx.Role("r", "Role/jump", onlyA))},
		{want: "", documents: with(keyVault(""))},
		{want: "warning no-default-action", documents: with(keyVault("", "networkAcls: {ipRules: [{value: 192.0.2.1}]}"))},
		{want: "warning unproven-vault", documents: with(recorded)},
		{want: "", documents: with(recorded + "\nstatus: {origin: Created}")},
		{want: "warning disabled", documents: with(fx.Disabled(fx.Namespace("c")))},
		{want: "warning not-admitted", documents: with(fx.Role("r", "", "{list: [b]}"))},
		{want: "warning not-admitted", documents: with(fx.SharedIdentity("s", onlyA), fx.SharedReference("b", "s", "s"))},
		{want: "warning missing-namespace", documents: with(fx.Role("r", "", "{list: [a, gone]}"))},
		{want: "warning missing-namespace", documents: with(fx.Grant("g", fx.Caller, "namespaces: {list: [gone]}", "aws: {}"))},
		{want: "warning missing-namespace", documents: with(fx.SharedIdentity("s", "{list: [gone]}"))},
		{want: "warning missing-service-account", documents: with(credential)},
		{want: "warning missing-service-account", documents: with(fx.WebIdentity("a", "r"))},
		{want: "warning certificate-expired", documents: with(withCertificate(credential, time.Now().Add(-day)))},
		{want: "warning certificate-expiring", documents: with(withCertificate(credential, time.Now().Add(2*day)))},
		{want: "warning certificate-expiring", documents: with(fx.SharedIdentity("s", onlyA, "secretRef: {name: s}"),
			withCertificate(fx.Secret(fx.BrokerNamespace, "s", "note: x"), time.Now().Add(2*day)))},
		{want: "warning duration-cut", documents: with(jump(), fx.Role("r", "Role/jump", onlyA, "durationSeconds: 7200"))},
		{want: "warning sts-will-refuse", documents: with(jump("sourceIdentity: one"), fx.Role("r", "Role/jump", onlyA, "sourceIdentity: two"))},
		{want: "warning sts-will-refuse", documents: with(fx.Role("r", "", onlyA, "sessionName: '{namespace}'"))},
		{want: "warning sts-will-refuse", documents: with(serviceAccount("aws-workload"), fx.WebIdentity("a", "r", "audiences: [one, two]")), flag: "--aws-audiences=one,two"},
		{want: "error invalid-object", documents: with(fx.Role("r", "", onlyA, `inlinePolicy: '{"Id": "€"}'`))},
		{want: "error invalid-object", documents: with(fx.Role("r", "", onlyA, "policyARNs: ['arn:aws:iam::999999999999:policy/p']"))},
		{want: "error invalid-object", documents: with(jump("tags: {team: x}", "transitiveTags: [team]"), fx.Role("r", "Role/jump", onlyA, "tags: {Team: x}"))},
		{want: "warning literal-placeholder", documents: with(fx.Role("r", "", onlyA, `inlinePolicy: '{"Id": "{namespace}"}'`))},
		{want: "warning ambiguous-role", documents: with(fx.Role("r", "", onlyA), strings.Replace(fx.Role("r", "", onlyA), "name: r", "name: twin", 1),
			fx.Grant("g", "spiffe://cluster.local/ns/a/sa/app", "namespaces: "+onlyA, "awsRoleIdentities: [r, twin]", "allowSTSEndpoint: true"))},
		{want: "warning session-refused", documents: with(fx.Role("r", "", onlyA, "inlinePolicy: '{}'"),
			fx.Grant("g", "narrow.example", "namespaces: "+onlyA, "awsRoleIdentities: [r]", "awsSession: {inlinePolicy: '{}'}"))},
		{want: "warning shared-federation", documents: with(fx.SharedIdentity("s", onlyA)), flag: "--azure-shared-federation=b"},
		{want: "warning skipped", documents: with(strings.Replace(fx.Role("r", "", onlyA), "credbroker.dev/v1alpha1", "infrastructure.cluster.x-k8s.io/v1beta2", 1))},
		{want: "note unreadable-secret", documents: with(sealed("a", fx.NamespaceSecret, "AgB1"))},
		{want: "note unreadable-secret", documents: with(sealed("a", "s", "AgB1"), fx.Group("a", "g", "s"))},
		{want: "note unreadable-secret", documents: with(sealed(fx.BrokerNamespace, fx.GlobalSecret, "AgB1"))},
		{want: "note unreadable-secret", documents: with(sealed(fx.BrokerNamespace, "root-keys", "AgB1"), fx.Static("root", onlyA))},
		{want: "note unreadable-secret", documents: with(sealed(fx.BrokerNamespace, "s", "AgB1"), fx.SharedIdentity("s", onlyA, "secretRef: {name: s}"))},
	}
	tested := map[string]bool{}
	for _, c := range cases {
		t.Run(c.want, func(t *testing.T) {
			result, failed := runJSON(t, c.documents, strings.Fields(c.flag)...)
			var got []string
			for severity, findings := range map[string][]report.Finding{"error": result.Errors, "warning": result.Warnings, "note": result.Notes} {
				for _, f := range findings {
					got, tested[severity+" "+f.Code] = append(got, severity+" "+f.Code), true
				}
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("the findings are %+v, %+v and %+v", result.Errors, result.Warnings, result.Notes)
			}
			_, failedStrictly := runJSON(t, c.documents, strings.Fields(c.flag+" --strict")...)
			if isError := strings.HasPrefix(c.want, "error"); failed != isError || failedStrictly != (isError || strings.HasPrefix(c.want, "warning")) {
				t.Errorf("it fails: %t, and with --strict: %t", failed, failedStrictly)
			}
		})
	}

	var documented []string
	page := testenv.Must(os.ReadFile(testenv.Path("docs", "reference", "check.md")))
	for _, row := range regexp.MustCompile("(?m)^\\| (error|warning|note) \\| `(.*)` ").FindAllStringSubmatch(string(page), -1) {
		for code := range strings.SplitSeq(row[2], "`, `") {
			documented = append(documented, row[1]+" "+code)
		}
	}
	if got, want := slices.Sorted(slices.Values(documented)), slices.Sorted(maps.Keys(tested)); !slices.Equal(got, want) {
		t.Errorf("the page lists\n%q\nand check gives\n%q", got, want)
	}
}

func TestASealedSecretIsNotTakenForAbsence(t *testing.T) {
	result, _ := runJSON(t, list(fx.GrantAll(), sealed("a", fx.NamespaceSecret, "AgB1"), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global")), "--namespace=a")
	const own = "Secret/a/aso-credential"
	if ns := result.Namespaces[0]; ns.Azure != own || ns.AzureMethod != "unreadable" || len(result.Access) != 1 || result.Access[0].Source != own {
		t.Errorf("namespace a is %+v, with %+v", ns, result.Access)
	}
}

func TestDefaultNamespaceAndExcludeApplyToBothSides(t *testing.T) {
	documents := list(fx.GrantAll(), strings.Replace(fx.AzureSecret("a", fx.NamespaceSecret, "a"), ", namespace: a", "", 1))
	old := t.TempDir()
	fx.Write(t, old, "objects.yaml", documents...)
	fx.Write(t, old, "broken.tpl.yaml", "{")
	result, failed := runJSON(t, documents, "--default-namespace=shop", "--exclude=*.tpl.yaml", "--diff", old, "--strict")
	if failed || result.Namespaces[0].Azure != "Secret/shop/aso-credential" || len(result.Diff.Gains)+len(result.Diff.Losses) > 0 {
		t.Errorf("it fails: %t, with %+v and %+v", failed, result, result.Diff)
	}
}

func TestAnUnreadableSideOfADiffIsAnError(t *testing.T) {
	dir := t.TempDir()
	good, broken, absent := fx.Write(t, dir, "good.yaml", fx.GrantAll()), fx.Write(t, dir, "broken.yaml", "{"), filepath.Join(dir, "absent")
	for _, sides := range [][2]string{{good, broken}, {good, absent}, {good, ""}, {broken, good}, {absent, good}, {"-", "-"}} {
		for _, format := range list("text", "json") {
			if stdout, err := run(nil, sides[0], "--diff", sides[1], "--output", format); err == nil || strings.Contains(stdout, "gains") {
				t.Errorf("%q ends with %v, after %s", sides, err, stdout)
			}
		}
	}
}
