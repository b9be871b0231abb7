package check_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const (
	onlyA     = "{list: [a]}"
	inProd    = "{selector: {matchLabels: {env: prod}}}"
	adminRole = "arn:aws:iam::999999999999:role/admin"
)

func keyVault(metadata string, properties ...string) string {
	return fx.Object("KeyVault", "name: vault, namespace: a"+metadata, "location: westeurope", "owner: {name: group}",
		"properties: {"+strings.Join(append(properties, "sku: {name: standard}"), ", ")+"}")
}

func annotated(document, annotation string) string {
	return strings.Replace(document, "metadata: {", "metadata: {annotations: {"+annotation+"}, ", 1)
}

// diff returns the text of check --diff --strict, and whether it fails.
func diff(t *testing.T, before, after []string, flags ...string) (stdout string, failed bool) {
	t.Helper()
	stdout, err := run(after, append(flags, "-", "--strict", "--diff", fx.Write(t, t.TempDir(), "old.yaml", before...))...)
	if strings.Contains(stdout, "PLANTED") {
		t.Errorf("a secret is in %s", stdout)
	}
	return stdout, err != nil
}

func TestOneEditIsOneEntry(t *testing.T) {
	const gain, loss, nothing = "1 gain, 0 losses", "0 gains, 1 loss", "0 gains, 0 losses"
	const merge = `{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {namespace: a, name: ids},
  spec: {target: {name: aso-credential, creationPolicy: Merge}, data: [{secretKey: AZURE_CLIENT_ID, remoteRef: {key: shop}}]}}`
	own, sealedKeys := fx.AzureSecret("a", fx.NamespaceSecret, "a"), sealed(fx.BrokerNamespace, "root-keys", "AgB1")
	role := fx.Role("r", "Static/root", onlyA, "externalID: PLANTED-one", "durationSeconds: 1800")
	base := list(fx.Namespace("a", "env: prod"), own, fx.Static("root", onlyA), sealedKeys, role, keyVault("", "createMode: default"),
		fx.Grant("g", fx.Caller, "namespaces: "+onlyA, "azure: {}", "aws: {}"),
		fx.Grant("on-call", "on-call", "namespaces: "+onlyA, "explainOnly: true", "allowStatus: true", "azure: {scopes: []}"),
		fx.Grant("help", "help", "namespaces: "+onlyA, "explainOnly: true", "azure: {allowIdentities: []}"),
		fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"))
	for _, c := range []struct{ name, from, to, want, says string }{
		{"a comment", role, role + "\n# a comment", nothing, ""},
		{"a new client secret", fx.Password("a"), fx.Password("rotated"), nothing, ""},
		{"a date of expiry", own, annotated(own, "credbroker.dev/expires: '2999-01-01'"), nothing, ""},
		{"the right to explain", "allowIdentities: []", "allowGlobal: true", nothing, ""},
		{"a role is removed", role, "", loss, "- AWSClusterRoleIdentity/r"},
		{"a shorter session", "durationSeconds: 1800", "durationSeconds: 900", loss, "spec.durationSeconds"},
		{"a role is repointed", fx.RoleARN("r"), adminRole, gain, adminRole},
		{"a longer session", "durationSeconds: 1800", "durationSeconds: 43200", gain, "43200"},
		{"the default duration", ", durationSeconds: 1800", "", gain, "spec.durationSeconds"},
		{"another external ID", "PLANTED-one", "PLANTED-two", gain, "spec.externalID"},
		{"sealed keys change", "AgB1", "AgB2", gain, "+ Secret/credbroker-system/root-keys"},
		{"another client ID", fx.GUID("a"), fx.GUID("admin"), gain, fx.GUID("admin")},
		{"a client ID is merged in", own, fx.Join(own, merge), gain, "+ Secret/a/aso-credential"},
		{"the namespace's Secret is removed", own, "", gain, "global credential"},
		{"enrollment is allowed", "aws: {}", "aws: {}, allowEnrollment: true", gain, fx.Caller + " (enrollment)"},
		{"status of the global credential", "scopes: []", "allowGlobal: true", gain, "spec.azure.allowGlobal"},
		{"a label", "env: prod", "env: prod, tier: admin", gain, "tier"},
		{"allow-purge", "env: prod", "env: prod, credbroker.dev/allow-purge: 'true'", gain, "allow-purge"},
		{"allow-adopt", "env: prod", "env: prod, credbroker.dev/allow-adopt: 'true'", gain, "allow-adopt"},
		{"createOrPurge", "createMode: default", "createMode: createOrPurge", gain, "createOrPurge"},
		{"take-over", "name: vault, namespace: a", "name: vault, namespace: a, annotations: {credbroker.dev/take-over: x}", gain, "take-over"},
	} {
		t.Run(c.name, func(t *testing.T) {
			stdout, failed := diff(t, base, list(strings.Replace(fx.Join(base...), c.from, c.to, 1)))
			testenv.WantMentions(t, stdout, "0 errors, 0 warnings", c.want, c.says)
			if failed != (c.want == gain) {
				t.Errorf("--strict fails: %t", failed)
			}
		})
	}
}

func TestAGrantThatGainsARoleIsAGainWhereTheLabelsAreKeptElsewhere(t *testing.T) {
	base := list(fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.Controller(inProd), fx.Role("r", "", inProd))
	with := func(fields ...string) []string {
		return append(slices.Clone(base), fx.Grant("g", fx.Caller, append(fields, "namespaces: "+onlyA, "azure: {}")...))
	}
	stdout, _ := diff(t, with(), with("awsRoleIdentities: [r]"))
	testenv.WantMentions(t, stdout, "1 gain, 0 losses", "spec.awsRoleIdentities")
}

func TestOnlyANewFindingFailsADiff(t *testing.T) {
	clean := list(fx.Namespace("a"), fx.GrantAll())
	for name, document := range map[string]string{"a disabled tenant": fx.Disabled(fx.Namespace("b")), "an error": fx.Role("r", "Static/absent", onlyA)} {
		with := append(list(document), clean...)
		if stdout, failed := diff(t, with, append(slices.Clone(clean), document)); failed {
			t.Errorf("%s, on another line, fails:\n%s", name, stdout)
		}
		if stdout, failed := diff(t, clean, with); !failed {
			t.Errorf("%s, which is new, passes:\n%s", name, stdout)
		}
	}
}

// fleet has tenants whose roles are behind one hub, which lists them all.
func fleet(names ...string) []string {
	documents := list(fx.Static("hub", "{list: ["+strings.Join(names, ", ")+"]}"), fx.Keys("hub", "hub"),
		fx.Grant("platform", fx.Caller, "namespaces: "+inProd, "azure: {}", "aws: {}", "allowEnrollment: true"))
	for _, name := range names {
		documents = append(documents, fx.Namespace(name, "env: prod"), fx.AzureSecret(name, fx.NamespaceSecret, name),
			fx.Role(name, "Static/hub", fmt.Sprintf("{list: [%s]}", name)))
	}
	return documents
}

func TestAnIdentityThatCrossesOverNamesTheOtherTenant(t *testing.T) {
	before := fleet("blog", "shop", "wiki")
	for name, edit := range map[string][2]string{
		"an ARN":      {fx.RoleARN("shop"), fx.RoleARN("blog")},
		"a client ID": {fx.GUID("shop"), fx.GUID("blog")},
		"a list":      {"{list: [blog]}", "{list: [blog, shop]}"},
	} {
		stdout, _ := diff(t, before, list(strings.Replace(fx.Join(before...), edit[0], edit[1], 1)))
		testenv.WantMentions(t, stdout, "1 gain, 0 losses", "namespace blog")
		if strings.Count(stdout, "\n") > 12 || strings.Contains(stdout, "wiki") {
			t.Errorf("%s gives:\n%s", name, stdout)
		}
	}
}

func TestANewTenantFitsOneScreenAndDoesNotShowTheHub(t *testing.T) {
	stdout, _ := diff(t, fleet("blog", "shop"), fleet("blog", "shop", "wiki"))
	testenv.WantMentions(t, stdout, "3 gains, 0 losses", fx.RoleARN("wiki"), fx.GUID("wiki"), fx.Caller)
	if strings.Count(stdout, "\n") > 24 || strings.Contains(stdout, "+ AWSClusterStaticIdentity/hub") {
		t.Errorf("it gives:\n%s", stdout)
	}
	if stdout, failed := diff(t, fleet("blog", "shop", "wiki"), fleet("blog", "shop")); failed {
		t.Errorf("removing the tenant fails:\n%s", stdout)
	}
}
