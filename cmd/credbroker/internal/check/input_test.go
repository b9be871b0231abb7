package check_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func TestAnInputWithNoDocumentIsAnError(t *testing.T) {
	for _, documents := range [][]string{nil, list("# a comment", "")} {
		stdout, err := run(documents, "-")
		testenv.WantMentions(t, stdout, "error: ", "has no document")
		if err == nil {
			t.Errorf("%q passes", documents)
		}
	}
	good := fx.Write(t, t.TempDir(), "good.yaml", fx.GrantAll())
	for _, args := range [][]string{{t.TempDir()}, {good, "-"}, {good, "--diff=-"}} {
		if _, err := run(nil, args...); err == nil {
			t.Errorf("%q passes", args)
		}
	}
}

func TestMistakesOfRepositoriesAndTheirToolsAreNamed(t *testing.T) {
	const sopsSecret = `{apiVersion: isindir.github.com/v1alpha3, kind: SopsSecret, metadata: {namespace: a, name: all},
  spec: {secretTemplates: [{name: aso-credential, stringData: {AZURE_CLIENT_ID: "ENC[x]"}}]}}`
	const operatorSpec = `{apiVersion: managedidentity.azure.com/v1api20230131, kind: UserAssignedIdentity, metadata: {namespace: a, name: id},
  spec: {operatorSpec: {secrets: {clientId: {name: aso-credential, key: AZURE_CLIENT_ID}}}}}`
	const vaultSecret = `{apiVersion: secrets.hashicorp.com/v1beta1, kind: VaultStaticSecret, metadata: {namespace: a, name: azure},
  spec: {destination: {name: aso-credential, create: true}}}`
	const onePassword = `{apiVersion: onepassword.com/v1, kind: OnePasswordItem, metadata: {namespace: a, name: aso-credential}, spec: {itemPath: x}}`
	const consumer = `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: a, name: aso-credential}, spec: {volumes: [{secret: {secretName: aso-credential}}]}}`
	const unreadable, global = "Secret/a/aso-credential (unreadable), the default", "aso-controller-settings (client secret), the default"
	own := fx.AzureSecret("a", fx.NamespaceSecret, "a")
	withID := func(value string) string { return strings.Replace(own, fx.GUID("a"), value, 1) }
	withPassword := func(value string) string { return strings.Replace(own, fx.Password("a"), value, 1) }
	grant := func(fields ...string) string {
		return fx.Grant("g", fx.Caller, append(fields, "namespaces: "+onlyA)...)
	}
	base := list(fx.Namespace("a"), fx.GrantAll(), fx.Controller(onlyA), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"))

	for name, c := range map[string]struct {
		document string
		says     []string
	}{
		"a misspelt role in a grant": {grant("awsRoleIdentities: [gren]"), list("spec.awsRoleIdentities", "gren", "[missing-reference]")},
		"a misspelt shared identity": {grant("azure: {allowIdentities: [gren]}"), list("spec.azure.allowIdentities", "[missing-reference]")},
		"a misspelt source":          {grant("aws: {allowSources: [AWSClusterStaticIdentity/gren]}"), list("spec.aws.allowSources", "[missing-reference]")},
		"roles beside aws":           {fx.Join(fx.Role("r", "", onlyA), grant("aws: {}", "awsRoleIdentities: [r]")), list("[roles-beside-aws]", "1 error")},
		"an unknown key":             {annotated(own, "credbroker.dev/expiry: x"), list("credbroker.dev/expiry", "[unknown-key]")},
		"an unknown key of a vault":  {keyVault(", labels: {credbroker.dev/purge: x}"), list("credbroker.dev/purge", "[unknown-key]")},
		"a jump role with no mark":   {fx.Join(fx.Role("jump", "", onlyA), fx.Role("r", "Role/jump", onlyA)), list("[unmarked-jump-role]")},

		"a vault's misspelt field": {keyVault("", "tenantID: "+fx.Tenant), list(":4: error: KeyVault/a/vault", "tenantID")},
		"a vault's misspelt mode":  {keyVault("", "createMode: createOrRecovr"), list("error: KeyVault/a/vault: spec.properties.createMode", "createOrRecover")},
		"a vault's rule":           {keyVault("", "enableSoftDelete: false"), list("error: KeyVault/a/vault", "soft delete")},
		"a number for a string":    {fx.Role("r", "", onlyA, "externalID: 31337"), list("error: AWSClusterRoleIdentity/r: spec.externalID", "string")},

		"a SopsSecret":            {sopsSecret, list(unreadable, "SopsSecret")},
		"ASO's operatorSpec":      {operatorSpec, list(unreadable)},
		"encrypted names":         {strings.Replace(sopsSecret, "name: aso-credential", "name: 'ENC[x]'", 1), list(unreadable)},
		"keys from another tool":  {fx.Join(fx.Static("s", onlyA), strings.NewReplacer("namespace: a", "namespace: "+fx.BrokerNamespace, "aso-credential", "s-keys").Replace(vaultSecret)), list("0 errors, 0 warnings, 1 unreadable")},
		"an unknown tool":         {vaultSecret, list(unreadable)},
		"a tool that uses a name": {onePassword, list(unreadable)},
		"what only reads it":      {consumer, list(global, "0 errors, 0 warnings\n")},

		"a name with a hash": {fx.AzureSecret("a", "aso-credential-7g9k2m5h4t", "a"), list("Secret/a/aso-credential-7g9k2m5h4t", "disableNameSuffixHash", "[near-name]")},
		"a plural name":      {fx.AzureSecret("a", "aso-credentials", "a"), list("Secret/a/aso-credentials", "[near-name]")},
		"a sealed near name": {sealed("a", "aso-credentials", "AgB1"), list("Secret/a/aso-credentials", "[near-name]")},
		"a second Secret":    {fx.Join(own, fx.AzureSecret("a", "aso-credential-2", "a")), list("0 errors, 0 warnings\n")},

		"a quoted ID":         {withID(`'"` + fx.GUID("a") + `"'`), list("error: Secret/a/aso-credential: AZURE_CLIENT_ID", "quotes")},
		"an encoded ID":       {withID(base64.StdEncoding.EncodeToString([]byte(fx.GUID("a")))), list("AZURE_CLIENT_ID", "base64")},
		"an unfilled ID":      {withID("${CLIENT_ID}"), list("AZURE_CLIENT_ID", "not filled in")},
		"a quoted secret":     {withPassword(`'"PLANTED"'`), list("AZURE_CLIENT_SECRET", "quotes", "[suspect-value]", "0 errors")},
		"an unfilled secret":  {withPassword("'<path:kv/PLANTED#secret>'"), list("AZURE_CLIENT_SECRET", "not filled in", "0 errors")},
		"quoted keys":         {fx.Join(fx.Static("s", onlyA), strings.Replace(fx.Keys("s", "s"), fx.Password("s"), `"'PLANTED'"`, 1)), list("SecretAccessKey", "quotes")},
		"an unrendered name":  {fx.Namespace("'${NAMESPACE}'"), list("render")},
		"an unrendered place": {fx.AzureSecret("'${NAMESPACE}'", fx.NamespaceSecret, "a"), list("render")},
		"an unrendered field": {fx.Role("r", "", "{list: ['${NAMESPACE}']}"), list("render")},
		"a past date":         {annotated(own, "credbroker.dev/expires: 2020-01-31"), list("2020-01-31", "[credential-expired]", "0 errors")},
		"an ambiguous date":   {annotated(own, "credbroker.dev/expires: 01/02/2030"), list("YYYY-MM-DD", "0 errors, 1 warning")},
		"a time as az prints": {annotated(own, "credbroker.dev/expires: '2999-06-30T08:15:00.123Z'"), list("0 errors, 0 warnings")},
	} {
		t.Run(name, func(t *testing.T) {
			stdout, _ := run(slices.Concat(list(c.document), base), "-")
			testenv.WantMentions(t, stdout, c.says...)
			if strings.Contains(stdout, "PLANTED") || strings.Contains(stdout, "31337") {
				t.Errorf("a secret is in %s", stdout)
			}
		})
	}
}
