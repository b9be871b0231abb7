package folder

import (
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const (
	sealedSecret = `apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata: {name: aso-credential, namespace: a}
spec:
  encryptedData: {AZURE_CLIENT_SECRET: AgBvalue}`
	externalSecret = `apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: aso-credential, namespace: a}
spec:
  dataFrom: [{extract: {key: value}}]`
	sopsSecret = `apiVersion: v1
kind: Secret
metadata: {name: aso-credential, namespace: a}
data:
  AZURE_CLIENT_SECRET: ENC[AES256_GCM,data:value,iv:aXY=,tag:dGFn,type:str]
sops: {encrypted_regex: ^(data|stringData)$, version: 3.9.0}`
)

var unreadableForms = map[string]string{
	"a SealedSecret":                  sealedSecret,
	"an ExternalSecret":               externalSecret,
	"an ExternalSecret with a target": strings.Replace(externalSecret, "aso-credential", "azure", 1) + "\n  target: {name: aso-credential}",
	"a Secret encrypted by SOPS":      sopsSecret,
	"two of them":                     fx.Join(sealedSecret, externalSecret),
}

// openWithGlobal opens files beside a global credential that every namespace may use.
func openWithGlobal(t *testing.T, files map[string]string) *Reader {
	t.Helper()
	files["base.yaml"] = fx.Join(fx.GrantAll(), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"))
	r, err := Open([]string{folderOf(t, files)}, Options{})
	testenv.NoError(t, err)
	return r
}

func TestAnUnreadableSecretIsPresentAndInvalid(t *testing.T) {
	for name, manifest := range unreadableForms {
		t.Run(name, func(t *testing.T) {
			_, err := resolve(t, openWithGlobal(t, map[string]string{"a.yaml": manifest}), fx.Azure("a", nil))
			if err == nil || refusal.From(err).Reason != brokerv1.ReasonCredentialInvalid || !strings.Contains(err.Error(), "cannot read") {
				t.Errorf("got %v, want a refusal that says that the broker cannot read it", err)
			}
		})
	}
}

func TestTheSecretItselfWinsOverAnUnreadableOne(t *testing.T) {
	for name, manifest := range unreadableForms {
		for _, file := range []string{"before.yaml", "then.yaml"} {
			r := openWithGlobal(t, map[string]string{file: manifest, "own.yaml": fx.AzureSecret("a", fx.NamespaceSecret, "a")})
			if p, err := resolve(t, r, fx.Azure("a", nil)); err != nil || p.Azure().Source != own {
				t.Errorf("with %s in %s, got %v", name, file, err)
			}
		}
	}
}

func TestAnUnreadableSecretThatMayBeAnyTenantsCredentialIsAnError(t *testing.T) {
	withoutNamespace := strings.Replace(sealedSecret, ", namespace: a", "", 1)
	for want, manifest := range map[string]string{
		"no valid metadata.namespace": withoutNamespace,
		"--encrypted-regex":           strings.NewReplacer("kind: Secret", "kind: ENC[AES256_GCM,data:a2luZA==]", "v1", "ENC[AES256_GCM,data:djE=]").Replace(sopsSecret),
	} {
		if _, err := Open([]string{folderOf(t, map[string]string{"a.yaml": manifest})}, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	// Nothing falls back from a Secret of any other name.
	openWithGlobal(t, map[string]string{"a.yaml": strings.Replace(withoutNamespace, fx.NamespaceSecret, "database", 1)})
}

func TestAnUnreadableSecretsDigestFollowsOnlyItsContent(t *testing.T) {
	digest := func(manifest string) string {
		return secretOf(t, openWithGlobal(t, map[string]string{"a.yaml": manifest}), "a").Unreadable.Digest
	}
	for name, manifest := range unreadableForms {
		before := digest(manifest)
		if digest("# a comment\n"+strings.ReplaceAll(manifest, "\n  ", "\n    ")) != before {
			t.Errorf("%s: a comment and indentation changed it", name)
		}
		last := strings.LastIndex(manifest, "value")
		if digest(manifest[:last]+"other-"+manifest[last:]) == before {
			t.Errorf("%s: new content did not change it", name)
		}
	}
}
