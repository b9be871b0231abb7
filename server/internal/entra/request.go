// Package entra is the client credentials grant with a client assertion, in the protocol of Entra ID
// and of AD FS.
package entra

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/broker"
	"github.com/credbroker/credbroker/server/internal/podauth"
)

// Audience is Entra's own, which Azure Service Operator asks for in every cloud.
const Audience = "api://AzureADTokenExchange"

// adfs in place of a tenant means the credential's own. The SDKs then do not ask the real Entra about this host.
const adfs = "adfs"

var (
	discoveryPath = regexp.MustCompile(`^/([\w.-]{1,253})(?:/v2\.0)?/\.well-known/openid-configuration$`)
	tokenPath     = regexp.MustCompile(`^/([\w.-]{1,253})/oauth2(?:/v2\.0)?/token$`)
)

// Wire implements podauth.Wire.
type Wire struct{}

// Method implements podauth.Wire.
func (Wire) Method() broker.Method { return broker.EntraToken }

// Read implements podauth.Wire.
func (Wire) Read(r *http.Request) (podauth.Request, error) {
	if path := tokenPath.FindStringSubmatch(r.URL.Path); path != nil && r.Method == http.MethodPost {
		return readTokenRequest(r, path[1])
	}
	if path := discoveryPath.FindStringSubmatch(r.URL.Path); path != nil && r.Method == http.MethodGet {
		return public(discoveryOf(r.Host, path[1])), nil
	}
	if r.URL.Path == "/common/discovery/instance" && r.Method == http.MethodGet {
		return public(instanceOf(r.Host, r.URL.Query().Get("authorization_endpoint"))), nil
	}
	return podauth.Request{}, podauth.Malformed("this endpoint answers only discovery, and a POST to /TENANT/oauth2/v2.0/token")
}

func public(reply any) podauth.Request {
	return podauth.Request{Public: func(w http.ResponseWriter) { write(w, http.StatusOK, reply) }}
}

func readTokenRequest(r *http.Request, tenant string) (podauth.Request, error) {
	form, err := podauth.ReadForm(r)
	if err != nil {
		return podauth.Request{}, err
	}
	if err := checkFields(form); err != nil {
		return podauth.Request{}, err
	}
	// MSAL adds these three to every scope.
	azure := &brokerv1.AzureTokenOptions{Scopes: slices.DeleteFunc(strings.Fields(form["scope"]), func(scope string) bool {
		return scope == "openid" || scope == "offline_access" || scope == "profile"
	})}
	if len(azure.Scopes) == 0 {
		return podauth.Request{}, podauth.Malformed("scope names no resource: give one, followed by /.default")
	}
	if tenant != adfs {
		azure.TenantId = tenant
	}
	if azure.Claims, azure.EnableCae, err = splitClaims(form["claims"]); err != nil {
		return podauth.Request{}, err
	}
	options := &brokerv1.TokenOptions{Azure: azure}
	return podauth.Request{
		Token: form["client_assertion"], Options: options, Write: writeToken,
		Parse: func(r *resolver.Resolver, account podauth.ServiceAccount) (resolver.Request, error) {
			return r.ParseClient(account.Namespace, account.Name, form["client_id"], options)
		},
	}, nil
}

// checkFields refuses a field that it does not know, since that could be meant to narrow the token.
func checkFields(form map[string]string) error {
	if _, has := form["client_secret"]; has {
		return podauth.Malformed("a client secret is never accepted here: remove it, so that the program signs in with workload identity")
	}
	if form["grant_type"] != "client_credentials" || form["client_assertion_type"] != "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" {
		return podauth.Malformed("only the grant client_credentials is served, with a ServiceAccount's token as its client_assertion")
	}
	for name := range form {
		switch name {
		case "grant_type", "client_id", "client_assertion", "client_assertion_type", "scope", "claims":
		case "client_info", "client-request-id", "return-client-request-id", "x-ms-lib-capability", "x-app-name", "x-app-ver":
		default:
			if !strings.HasPrefix(name, "x-client-") {
				return podauth.Malformed("the form has a field other than client_id, client_assertion, scope, claims and those that describe the client")
			}
		}
	}
	return nil
}

// splitClaims takes out the claim by which a client says, on every request, that it supports continuous
// access evaluation. What is left is a challenge, which needs a new token.
func splitClaims(text string) (challenge string, supportsCAE bool, _ error) {
	if text == "" {
		return "", false, nil
	}
	const accessToken, capabilities = "access_token", "xms_cc"
	var claims map[string]map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &claims) != nil {
		return "", false, podauth.Malformed("claims is not a JSON object of objects")
	}
	var supported struct{ Values []string }
	_ = json.Unmarshal(claims[accessToken][capabilities], &supported) // Anything else means no support.
	supportsCAE = slices.ContainsFunc(supported.Values, func(value string) bool { return strings.EqualFold(value, "CP1") })

	if delete(claims[accessToken], capabilities); len(claims[accessToken]) == 0 {
		delete(claims, accessToken)
	}
	if len(claims) == 0 {
		return "", supportsCAE, nil
	}
	rest, err := json.Marshal(claims)
	return string(rest), supportsCAE, err
}
