package serviceaccounts_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const armScope = "https://management.core.windows.net/.default"

// printGoToken is a program with an unmodified SDK, which TestMain runs in place of the tests.
func printGoToken() error {
	credential, err := azidentity.NewWorkloadIdentityCredential(nil)
	if err != nil {
		return err
	}
	token, err := credential.GetToken(context.Background(), policy.TokenRequestOptions{Scopes: []string{armScope}})
	fmt.Println(token.Token)
	return err
}

// addApps gives each tenant an app of its own name, with rights in its own subscription.
func (e *environment) addApps() {
	for _, tenant := range []string{e.a, e.b} {
		e.Cloud.Entra.SetApp(cloudsim.App{
			TenantID: fx.Tenant, ClientID: fx.GUID(tenant), Secrets: []string{fx.Password(tenant)}, Subscriptions: []string{fx.Subscription(tenant)},
		})
		e.Cloud.ARM.AddGroup(fx.Subscription(tenant), "group")
	}
}

func TestEachAzureSDKGetsItsOwnNamespacesTokenAndStaysOnLoopback(t *testing.T) {
	e := newEnvironment(t)
	e.addApps()
	e.Apply(t, fx.Join(fx.AzureSecret(e.a, fx.NamespaceSecret, e.a), fx.AzureSecret(e.b, fx.NamespaceSecret, e.b),
		fx.Grant("entra-"+e.a, "spiffe://cluster.local/ns/{namespace}/sa/app", "namespaces: {list: ["+e.a+", "+e.b+"]}", "azure: {}", "allowEntraEndpoint: true")))
	// Each SDK would send a request for any other host here.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("an SDK tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	podEnv := func(namespace, app, tenantID string) []string {
		return []string{
			"AZURE_AUTHORITY_HOST=https://" + e.entraAddress + "/", "AZURE_TENANT_ID=" + tenantID, "AZURE_CLIENT_ID=" + fx.GUID(app),
			"AZURE_FEDERATED_TOKEN_FILE=" + e.tokenFile(e.Token(t, namespace, "app", brokertest.EntraAudience)),
			"SSL_CERT_DIR=" + filepath.Dir(e.Kit.Client.CA), "REQUESTS_CA_BUNDLE=" + e.Kit.Client.CA, "NODE_EXTRA_CA_CERTS=" + e.Kit.Client.CA,
			"HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1", printTokenVariable + "=true",
		}
	}
	if _, err := os.Stat(testenv.Path("examples", "node", "node_modules", "@azure", "identity")); err != nil {
		testenv.Missing(t, "examples/node/node_modules")
	}
	for _, sdk := range []struct{ name, tenantID, program, script string }{
		{"Go", "adfs", testenv.Must(os.Executable()), ""},
		{"Python", "adfs", testenv.Program(t, "python"), "testdata/azure_token.py"},
		{"Python, with a real tenant", fx.Tenant, testenv.Program(t, "python"), "testdata/azure_token.py"},
		{"JavaScript", "adfs", testenv.Program(t, "node"), "testdata/azure_token.mjs"},
	} {
		for _, namespace := range []string{e.a, e.b} {
			testenv.Eventually(t, func() error { // The broker may not have seen the objects yet.
				stdout, stderr, _ := testenv.Run(t, podEnv(namespace, namespace, sdk.tenantID), sdk.program, sdk.script, armScope)
				if owner, _ := brokertest.OwnerOf(e.Cloud, strings.TrimSpace(stdout)); owner != fx.GUID(namespace) {
					return fmt.Errorf("%s got a token of %q: %s", sdk.name, owner, stderr)
				}
				return nil
			})
		}
		_, stderr, _ := testenv.Run(t, podEnv(e.b, e.a, sdk.tenantID), sdk.program, sdk.script, armScope)
		testenv.WantMentions(t, stderr, "credbroker: IDENTITY_NOT_GRANTED")
	}
}

// ASO itself is not run. This signs in as its strict mode does.
func TestTwoTenantsOfASOEachReachOnlyTheirOwnSubscription(t *testing.T) {
	e := newEnvironment(t)
	e.addApps()
	for _, tenant := range []string{e.a, e.b} {
		e.Apply(t, fx.Join(fx.SharedIdentity(tenant, "{list: ["+tenant+"]}", "secretRef: {name: "+tenant+"}"),
			fx.Secret(fx.BrokerNamespace, tenant, "AZURE_CLIENT_SECRET: "+fx.Password(tenant))))
	}
	tenants := "[" + e.a + ", " + e.b + "]"
	e.Apply(t, fx.Grant("aso-"+e.a, "spiffe://cluster.local/ns/{namespace}/sa/aso-workload",
		"namespaces: {list: "+tenants+"}", "azure: {allowIdentities: "+tenants+"}", "allowEntraEndpoint: true", "allowEntraAudience: true"))

	azure := cloud.Configuration{
		ActiveDirectoryAuthorityHost: "https://" + e.entraAddress + "/",
		Services:                     map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: e.Endpoints.ARMURL, Audience: brokertest.ARMAudience}},
	}
	toBroker := &http.Client{Transport: &http.Transport{TLSClientConfig: e.AnonymousTLS(), DisableKeepAlives: true}}
	// readVault returns ARM's code for a vault that does not exist, or the error of the sign-in.
	readVault := func(namespace, app, subscriptionOf string) string {
		assertion := func(context.Context) (string, error) {
			return e.Token(t, namespace, "aso-workload", "api://AzureADTokenExchange"), nil
		}
		credential := testenv.Must(azidentity.NewClientAssertionCredential("adfs", fx.GUID(app), assertion,
			&azidentity.ClientAssertionCredentialOptions{ClientOptions: azcore.ClientOptions{Cloud: azure, Transport: toBroker}}))
		vaults := testenv.Must(armkeyvault.NewVaultsClient(fx.Subscription(subscriptionOf), credential,
			&arm.ClientOptions{ClientOptions: azcore.ClientOptions{Cloud: azure, Transport: e.Endpoints.Client}}))
		_, err := vaults.Get(t.Context(), "group", "vault", nil)
		if reply, ok := errors.AsType[*azcore.ResponseError](err); ok {
			return reply.ErrorCode
		}
		return fmt.Sprint(err)
	}
	for tenant, other := range map[string]string{e.a: e.b, e.b: e.a} {
		testenv.Eventually(t, func() error { return testenv.Mentions(readVault(tenant, tenant, tenant), "ResourceNotFound") })
		testenv.WantMentions(t, readVault(tenant, tenant, other), "AuthorizationFailed")
		testenv.WantMentions(t, readVault(tenant, other, other), "credbroker: IDENTITY_NOT_GRANTED")
	}
	for range 20 {
		testenv.WantMentions(t, readVault(e.a, e.a, e.a), "ResourceNotFound")
	}
	if calls := e.Cloud.Entra.Count(cloudsim.ClientCredentials, fx.GUID(e.a)); calls != 1 {
		t.Errorf("the sign-ins made %d calls to Entra", calls)
	}
}
