package clients_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// startAzureForTofu serves the simulated ARM, and the document from which azurerm learns a cloud's
// endpoints. It returns the server's URL, and the variables that keep azurerm on it.
func startAzureForTofu(t *testing.T, arm http.Handler) (string, []string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metadata/endpoints" {
			fmt.Fprintf(w, `{"name": "Simulated", "resourceManager": %[1]q, "microsoftGraphResourceId": "%[1]s/graph",
"authentication": {"loginEndpoint": %[1]q, "audiences": [%[1]q], "tenant": "common", "identityProvider": "AAD"},
"suffixes": {"keyVaultDns": "vault.test", "storage": "storage.test"}}`, "https://"+r.Host)
			return
		}
		r.URL.RawQuery = "api-version=2026-02-01" // The simulator has only this one, and azurerm asks for an older one.
		arm.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server.URL, []string{
		"SSL_CERT_FILE=" + fx.Write(t, t.TempDir(), "ca.crt", string(ca)), "ARM_METADATA_HOSTNAME=" + server.Listener.Addr().String(),
		"ARM_USE_CLI=false", "ARM_RESOURCE_PROVIDER_REGISTRATIONS=none", "ARM_PROVIDER_ENHANCED_VALIDATION=false",
	}
}

// newTofuFolder returns a folder with testdata/azurerm.tf, and the folder of plugins that was
// installed together with tofu.
func newTofuFolder(t *testing.T) (dir, plugins string) {
	plugins = filepath.Join(testenv.Must(filepath.EvalSymlinks(testenv.Program(t, "tofu"))), "..", "..", "plugins")
	found := testenv.Must(filepath.Glob(filepath.Join(plugins, "*", "hashicorp", "azurerm")))
	if len(found) == 0 {
		testenv.Missing(t, "terraform-provider-azurerm")
	}
	dir = t.TempDir()
	fx.Write(t, dir, "main.tf", string(testenv.Must(os.ReadFile("testdata/azurerm.tf"))))
	fx.Write(t, dir, "source.tf.json", fmt.Sprintf(`{"terraform": {"required_providers": {"azurerm": {"source": %q}}}}`, testenv.Must(filepath.Rel(plugins, found[0]))))
	return dir, plugins
}

func TestOpenTofuReadsFromAzureThroughTheProxy(t *testing.T) {
	t.Parallel()
	const subscription = "5ab50000-0000-4000-8000-000000000001"
	dir, plugins := newTofuFolder(t)
	b := &broker{OneTenant: brokertest.NewOneTenant(t), address: testenv.FreeAddress(t)}
	azureURL, env := startAzureForTofu(t, b.Cloud.ARM)
	b.Endpoints.ARMURL = azureURL
	b.Cloud.Entra.SetApp(cloudsim.App{
		TenantID: "7e4a0000-0000-4000-8000-000000000001", ClientID: brokertest.ClientID, Secrets: []string{"app-secret"}, Subscriptions: []string{subscription},
	})
	b.Cloud.ARM.SetVault(cloudsim.Vault{Subscription: subscription, Group: "shop", Name: "kv-shop", Location: "westeurope"})
	fx.Write(t, b.Manifests, "graph.yaml", fx.Grant("graph", brokertest.Caller, "namespaces: {list: [team-a]}", `azure: {scopes: ["`+azureURL+`/graph/.default"]}`))
	b.serve(t)

	_, sdkEnv := startProxy(t, b, brokertest.RoleIdentity)
	companyProxy := startCompanyProxy(t, http.StatusForbidden)
	env = append(append(env, companyProxy.env()...), "CHECKPOINT_DISABLE=1", "TF_CLI_CONFIG_FILE="+os.DevNull, "HOME="+dir,
		"ARM_USE_MSI=true", "ARM_SUBSCRIPTION_ID="+subscription,
		"ARM_MSI_ENDPOINT="+lookUp(sdkEnv, "IDENTITY_ENDPOINT")+"/"+lookUp(sdkEnv, "IDENTITY_HEADER"))
	output(t, env, "tofu", "-chdir="+dir, "init", "-plugin-dir="+plugins)
	testenv.WantMentions(t, output(t, env, "tofu", "-chdir="+dir, "plan", "-no-color"), brokertest.ClientID+" read a vault in westeurope")
	companyProxy.wantUnused(t)
}

func lookUp(env []string, name string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
