package server_test

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const armScope = "https://management.azure.com/.default"

// entraGrant lets each namespace's ServiceAccount app use the Entra endpoint.
func entraGrant(more ...string) string {
	return fx.Grant("entra", podCaller("{namespace}", "app"), append(more, "namespaces: {all: true}", "azure: {allowGlobal: true}", "allowEntraEndpoint: true")...)
}

// entraReply is a token or an error.
type entraReply struct {
	Status      int
	AccessToken string `json:"access_token"`
	ExpiresIn   int    `json:"expires_in"`
	Error       string `json:"error"`
	Description string `json:"error_description"`
}

// signIn asks for the ARM token of an app, with the given changes to the form.
func (e *environment) signIn(tenant, assertion, app string, changes url.Values) entraReply {
	e.t.Helper()
	form := url.Values{
		"grant_type": {"client_credentials"}, "client_id": {fx.GUID(app)}, "scope": {armScope + " openid offline_access profile"},
		"client_assertion": {assertion}, "client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
	}
	maps.Copy(form, changes)
	response, err := e.entraClient.PostForm("https://broker/"+tenant+"/oauth2/v2.0/token", form)
	testenv.NoError(e.t, err)
	defer response.Body.Close()
	reply := entraReply{Status: response.StatusCode}
	testenv.NoError(e.t, json.NewDecoder(response.Body).Decode(&reply))
	return reply
}

func (r entraReply) want(t *testing.T, status int, reason brokerv1.Reason) {
	t.Helper()
	if r.Status != status || (r.AccessToken == "") == (reason == "") || reason != "" && !strings.HasPrefix(r.Description, "credbroker: "+string(reason)+": ") {
		t.Errorf("got %d %s %q, want %d %s", r.Status, r.Error, r.Description, status, reason)
	}
}

func TestTheEntraEndpointServesACachedTokenAndReportsAnEarlyExpiry(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), entraGrant())...)
		want := e.token(fx.Azure("a", nil)).GetAzure().GetAccessToken()
		for _, tenant := range list("adfs", fx.Tenant) {
			got := e.signIn(tenant, e.podToken("a", "app", entraAudience, time.Hour), "a", url.Values{"client_info": {"1"}, "x-client-SKU": {"any"}})
			if got.AccessToken != want || got.ExpiresIn != 600 {
				t.Errorf("%s: got %+v", tenant, got)
			}
		}
		if line := e.auditLines()[1]; line["rpc"] != "EntraToken" || line["caller"] != podCaller("a", "app") || line["client_id"] != fx.GUID("a") || line["pod"] != "pod" {
			t.Errorf("got the audit line %v", line)
		}
		testenv.WantMentions(t, e.metricsText(), `credbroker_requests_total{reason="OK",rpc="EntraToken"} 2`)
	})
}

func TestNothingInAFormReachesAnotherNamespacesCredentialOrTheGlobalOne(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.app("global")
		e.app("b")
		e.start(append(e.tenants(), entraGrant(), fx.AzureSecret("b", "own", "b"), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"))...)
		token := e.podToken("b", "app", entraAudience, time.Hour)
		unknown := e.signIn("adfs", token, "nothing", nil)
		unknown.want(t, http.StatusUnauthorized, brokerv1.ReasonIdentityNotGranted)
		for _, app := range list("a", "global") {
			for _, tenant := range list("adfs", fx.Tenant, fx.GUID("other tenant")) {
				if got := e.signIn(tenant, token, app, url.Values{"claims": {`{"access_token":{"nbf":{}}}`}}); got != unknown {
					t.Errorf("%s in %s: got %+v, and for an unknown client ID %+v", app, tenant, got, unknown)
				}
			}
		}
		e.signIn(fx.GUID("other tenant"), token, "b", nil).want(t, http.StatusBadRequest, brokerv1.ReasonInvalidRequest)
		e.signIn("adfs", token, "b", url.Values{"scope": {"https://vault.azure.net/.default"}}).want(t, http.StatusUnauthorized, brokerv1.ReasonCallerNotGranted)
		if calls := e.entraCalls(); calls > 0 {
			t.Errorf("%d calls to Entra", calls)
		}
		e.signIn("adfs", token, "b", nil).want(t, http.StatusOK, "")
	})
}

func TestATokenWorksOnlyOnTheListenerOfItsAudience(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), entraGrant("allowEntraAudience: true"), enrollmentGrant(), stsGrant("r"))...)
		for _, audience := range list(stsAudience, enrollAudience) {
			e.signIn("adfs", e.podToken("a", "app", audience, time.Hour), "a", nil).want(t, http.StatusUnauthorized, brokerv1.ReasonUnauthenticated)
		}
		for _, audience := range list(entraAudience, azureAudience) {
			token := e.podToken("a", "app", audience, time.Hour)
			e.wantSTSCode(token, "InvalidIdentityToken")
			_, err := e.enroll(token)
			wantRefusal(t, err, brokerv1.ReasonUnauthenticated, "audience")
		}
	})
}

func TestATokenWithEntrasAudienceNeedsItsFieldAndOpensNoClientSecret(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.app("federated", e.serviceAccount("a", "app", azureAudience))
		e.config.FederationServiceAccounts = list("app")
		objects := append(e.tenants(), fx.AzureIDs("a", "federated", "federated", "AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: app"))
		e.start(append(objects, entraGrant())...)
		token := e.podToken("a", "app", azureAudience, time.Hour)
		e.signIn("adfs", token, "federated", nil).want(t, http.StatusUnauthorized, brokerv1.ReasonCallerNotGranted)

		e.apply(append(objects, entraGrant("allowEntraAudience: true"))...)
		e.signIn("adfs", token, "federated", nil).want(t, http.StatusOK, "")
		e.signIn("adfs", token, "a", nil).want(t, http.StatusUnauthorized, brokerv1.ReasonIdentityNotGranted)
	})
}

func TestTheEntraEndpointRefusesInEntrasOwnShape(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), entraGrant())...)
		token := e.podToken("a", "app", entraAudience, time.Hour)
		for name, changes := range map[string]url.Values{
			"a client secret":          {"client_secret": {"PLANTED"}},
			"a secret for a client ID": {"client_id": {"PLANTED"}},
			"another grant":            {"grant_type": {"password"}},
			"no assertion's type":      {"client_assertion_type": nil},
			"no scope":                 {"scope": {"openid"}},
			"two resources":            {"scope": {armScope + " api://other/.default"}},
			"claims that are no JSON":  {"claims": {"PLANTED"}},
			"proof of possession":      {"req_cnf": {"PLANTED"}},
			"two client IDs":           {"client_id": {fx.GUID("a"), fx.GUID("b")}},
			"an oversized field":       {"client_info": {strings.Repeat("a", 40<<10)}},
		} {
			if got := e.signIn("adfs", token, "a", changes); got.Error != "invalid_request" || strings.Contains(got.Description, "PLANTED") {
				t.Errorf("%s: got %+v", name, got)
			}
		}
		e.signIn("common", token, "a", nil).want(t, http.StatusBadRequest, brokerv1.ReasonInvalidRequest)
		e.signIn("adfs", forgedToken("a", "app", entraAudience, time.Hour), "a", nil).want(t, http.StatusUnauthorized, brokerv1.ReasonUnauthenticated)
		e.inject(cloudsim.Fault{Status: http.StatusInternalServerError})
		e.signIn("adfs", token, "a", nil).want(t, http.StatusServiceUnavailable, brokerv1.ReasonCloudUnavailable)
		e.apiServerIsAway.Store(true)
		e.signIn("adfs", e.podToken("a", "app", entraAudience, time.Hour), "a", nil).want(t, http.StatusServiceUnavailable, brokerv1.ReasonNotSynced)
		if output := e.log.String() + e.audit.String(); strings.Contains(output, "PLANTED") || strings.Contains(output, token) {
			t.Errorf("a secret was logged: %s", output)
		}
	})
}

func TestAStopADeletedGrantAndADeletedServiceAccountEachEndTheEntraEndpoint(t *testing.T) {
	for reason, end := range map[brokerv1.Reason]func(*environment){
		brokerv1.ReasonCredentialDisabled: func(e *environment) { e.apply(entraGrant(), fx.Disabled(fx.AzureSecret("a", fx.NamespaceSecret, "a"))) },
		brokerv1.ReasonCallerNotGranted:   func(e *environment) { e.apply(e.tenants()...) },
		brokerv1.ReasonUnauthenticated: func(e *environment) {
			e.deleteServiceAccounts()
			time.Sleep(time.Minute)
		},
	} {
		simulate(t, func(t *testing.T, e *environment) {
			e.start(append(e.tenants(), entraGrant())...)
			token := e.podToken("a", "app", entraAudience, time.Hour)
			e.signIn("adfs", token, "a", nil).want(t, http.StatusOK, "")
			end(e)
			e.signIn("adfs", token, "a", nil).want(t, http.StatusUnauthorized, reason)
		})
	}
}

// The client takes every host to the endpoint, and records which were asked for.
func TestAzidentitySignsInWithARealTenantAndAnswersAChallenge(t *testing.T) {
	for name, c := range map[string]struct{ authority, region, host string }{
		"with the Service as a region": {"https://credbroker-system.svc:8446/", "credbroker", "credbroker.credbroker-system.svc:8446"},
		"as through a token proxy":     {"https://login.microsoftonline.com/", "", "login.microsoftonline.com"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("AZURE_REGIONAL_AUTHORITY_NAME", c.region)
			simulate(t, func(t *testing.T, e *environment) {
				e.start(append(e.tenants(), entraGrant())...)
				e.entraClient.Transport.(*http.Transport).Proxy = func(r *http.Request) (*url.URL, error) {
					if r.URL.Host != c.host {
						t.Errorf("the SDK asked for %s", r.URL)
					}
					return nil, nil
				}
				assertion := func(context.Context) (string, error) { return e.podToken("a", "app", entraAudience, time.Hour), nil }
				credential := testenv.Must(azidentity.NewClientAssertionCredential(fx.Tenant, fx.GUID("a"), assertion, &azidentity.ClientAssertionCredentialOptions{
					ClientOptions: azcore.ClientOptions{Transport: e.entraClient, Cloud: cloud.Configuration{ActiveDirectoryAuthorityHost: c.authority}},
				}))
				for _, claims := range list("", `{"access_token":{"nbf":{"essential":true,"value":"1"}}}`) {
					token, err := credential.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: list(armScope), EnableCAE: true, Claims: claims})
					testenv.NoError(t, err)
					if got, _ := e.Entra.Lookup(token.Token); got.ClientID != fx.GUID("a") || !got.CAE || strings.Contains(got.Claims, "nbf") != (claims != "") {
						t.Errorf("for the claims %q, Entra issued %+v", claims, got)
					}
				}
			})
		})
	}
}
