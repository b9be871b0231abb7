package cloudsim_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

const (
	tenant    = "11111111-1111-1111-1111-111111111111"
	clientID  = "22222222-2222-2222-2222-222222222222"
	armScope  = "https://management.core.windows.net//.default"
	issuerURL = "https://cluster.example"
	exchange  = "api://AzureADTokenExchange"
)

var forARM = policy.TokenRequestOptions{Scopes: []string{armScope}}

// wantError checks that err mentions code or, if that is empty, that it is nil.
func wantError(t *testing.T, err error, code string) {
	t.Helper()
	if (err == nil) != (code == "") || err != nil && !strings.Contains(err.Error(), code) {
		t.Fatalf("got error %v, want %q", err, code)
	}
}

func azureOptions(client *http.Client) azcore.ClientOptions {
	return azcore.ClientOptions{Transport: client, Retry: policy.RetryOptions{MaxRetries: -1}}
}

func secretCredential(options azcore.ClientOptions, tenant, clientID, secret string) azcore.TokenCredential {
	return testenv.Must(azidentity.NewClientSecretCredential(tenant, clientID, secret,
		&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true}))
}

func cloudWithApp() *cloudsim.Cloud {
	cloud := cloudsim.New()
	cloud.Entra.SetApp(cloudsim.App{
		TenantID: tenant, ClientID: clientID, Secrets: []string{"right"}, ExtraTenants: []string{"guest"},
	})
	return cloud
}

func TestEntraChecksTenantAppSecretAndScope(t *testing.T) {
	cloud := cloudWithApp()
	cloud.Entra.SetApp(cloudsim.App{TenantID: "other", ClientID: "elsewhere"})
	cloud.Entra.SetApp(cloudsim.App{TenantID: tenant, ClientID: "gone", Secrets: []string{"right"}})
	cloud.Entra.RemoveApp(tenant, "gone")
	for name, c := range map[string]struct{ tenant, client, secret, scope, want string }{
		"all correct":         {tenant, clientID, "right", armScope, ""},
		"an extra tenant":     {"guest", clientID, "right", armScope, ""},
		"a wrong secret":      {tenant, clientID, "wrong", armScope, "AADSTS7000215"},
		"an unknown tenant":   {"nowhere", clientID, "right", armScope, "AADSTS90002"},
		"a foreign tenant":    {"other", clientID, "right", armScope, "AADSTS700016"},
		"a removed app":       {tenant, "gone", "right", armScope, "AADSTS700016"},
		"a delegated scope":   {tenant, clientID, "right", "https://vault.azure.net/read", "AADSTS1002012"},
		"another cloud's ARM": {tenant, clientID, "right", "https://management.chinacloudapi.cn/.default", "AADSTS500011"},
	} {
		t.Run(name, func(t *testing.T) {
			credential := secretCredential(azureOptions(cloud.Client()), c.tenant, c.client, c.secret)
			_, err := credential.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: []string{c.scope}})
			wantError(t, err, c.want)
		})
	}
}

func TestTokensAreUniqueAndCarryTheirFacts(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		cloud := cloudWithApp()
		options := azureOptions(cloud.Client())
		options.Cloud = azcloud.AzureGovernment
		request := policy.TokenRequestOptions{Scopes: []string{"api://x/.default"}, EnableCAE: true, Claims: `{"access_token":{"nbf":{}}}`}
		first := testenv.Must(secretCredential(options, tenant, clientID, "right").GetToken(t.Context(), request))
		second := testenv.Must(secretCredential(options, tenant, clientID, "right").GetToken(t.Context(), request))
		if first.Token == second.Token || len(first.Token) < 1000 {
			t.Errorf("want two different tokens of a real size, got %q and %q", first.Token, second.Token)
		}
		facts, ok := cloud.Entra.Lookup(first.Token)
		if !ok || facts.TenantID != tenant || facts.ClientID != clientID || facts.Audience != "api://x" || !facts.CAE ||
			!strings.Contains(facts.Claims, "nbf") || time.Until(facts.Expires) != 28*time.Hour || !facts.Expires.Equal(first.ExpiresOn) {
			t.Errorf("facts = %+v", facts)
		}
		if _, ok := cloudsim.New().Entra.Lookup(first.Token); ok {
			t.Error("another Entra took the token for its own")
		}
		if calls := cloud.Entra.Calls(cloudsim.Any, cloudsim.Any); len(calls) != 2 || calls[0].Host != "login.microsoftonline.us" {
			t.Errorf("calls = %+v", calls)
		}
	})
}

func TestEntraChecksFederatedAssertions(t *testing.T) {
	cloud := cloudsim.New()
	issuer := cloud.NewIssuer(issuerURL)
	cloud.Entra.SetApp(cloudsim.App{TenantID: tenant, ClientID: clientID, Federations: []cloudsim.Federation{
		{Issuer: issuerURL, Subject: cloudsim.Subject("a", "sa")},
	}})
	for want, assertion := range map[string]string{
		"":             issuer.Token("a", "sa", exchange, time.Hour),
		"AADSTS700213": issuer.Token("b", "sa", exchange, time.Hour),
		"AADSTS700212": issuer.Token("a", "sa", "elsewhere", time.Hour),
		"AADSTS700211": cloud.NewIssuer("https://other.example").Token("a", "sa", exchange, time.Hour),
		"AADSTS700024": issuer.Token("a", "sa", exchange, -time.Minute),
		"AADSTS700027": cloudsim.New().NewIssuer(issuerURL).Token("a", "sa", exchange, time.Hour),
		"AADSTS50027":  "not a JWT",
	} {
		credential := testenv.Must(azidentity.NewClientAssertionCredential(tenant, clientID,
			func(context.Context) (string, error) { return assertion, nil },
			&azidentity.ClientAssertionCredentialOptions{ClientOptions: azureOptions(cloud.Client()), DisableInstanceDiscovery: true}))
		_, err := credential.GetToken(t.Context(), forARM)
		wantError(t, err, want)
	}
}

func TestManagedIdentityNeedsTheHeaderAndAnAssignment(t *testing.T) {
	cloud := cloudWithApp()
	cloud.Entra.SetApp(cloudsim.App{TenantID: tenant, ClientID: "assigned", ManagedIdentity: true})
	t.Setenv("IDENTITY_ENDPOINT", "http://127.0.0.1"+cloudsim.IdentityPath)
	signIn := func(header, id string) error {
		t.Setenv("IDENTITY_HEADER", header)
		credential := testenv.Must(azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{
			ClientOptions: azureOptions(cloud.Client()), ID: azidentity.ClientID(id),
		}))
		// Only claims get past the SDK's process-wide cache.
		_, err := credential.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: forARM.Scopes, Claims: "{}"})
		return err
	}
	wantError(t, signIn("wrong", "assigned"), "401")
	wantError(t, signIn(cloudsim.IdentityHeader, clientID), "No managed identity")
	wantError(t, signIn(cloudsim.IdentityHeader, "assigned"), "")
}
