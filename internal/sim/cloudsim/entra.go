package cloudsim

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
)

// The App Service managed identity endpoint. IDENTITY_ENDPOINT is IdentityPath
// on any host that reaches the cloud, and IDENTITY_HEADER is IdentityHeader.
const (
	IdentityPath   = "/msi/token"
	IdentityHeader = "simulated-identity-header"
)

// An App is an application or a managed identity, with the ways it may sign in.
type App struct {
	TenantID string
	ClientID string
	Domain   string // another name for its tenant, which tokens never carry

	Secrets         []string
	Certificates    []*x509.Certificate
	Federations     []Federation
	ManagedIdentity bool // it is assigned to the host that calls IdentityPath

	ExtraTenants  []string // other tenants that have admitted it
	Subscriptions []string // where it has every right
	// ResourceGroups, as "SUBSCRIPTION/GROUP", are where it has every right
	// without any on the subscription.
	ResourceGroups []string
}

// Entra simulates Entra ID's client credentials flow, in all three clouds.
type Entra struct {
	recorder
	issuers    *issuers
	signingKey []byte
	routes     *http.ServeMux

	mu      sync.Mutex     // guards the fields below
	apps    map[string]App // by lower-case client ID, which is unique across tenants
	tenants map[string]bool
}

func newEntra(trusted *issuers) *Entra {
	e := &Entra{
		issuers:    trusted,
		signingKey: []byte(rand.Text()),
		routes:     http.NewServeMux(),
		apps:       map[string]App{},
		tenants:    map[string]bool{},
	}
	e.routes.HandleFunc("GET /{tenant}/v2.0/.well-known/openid-configuration", e.serveConfiguration)
	e.routes.HandleFunc("POST /{tenant}/oauth2/v2.0/token", e.serveClientCredentials)
	e.routes.HandleFunc("GET "+IdentityPath, e.serveManagedIdentity)
	return e
}

// SetApp registers an app, or replaces the one with its client ID. Its tenants exist from then on.
func (e *Entra) SetApp(app App) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.apps[strings.ToLower(app.ClientID)] = app
	for _, tenant := range app.tenants() {
		e.tenants[strings.ToLower(tenant)] = true
	}
}

// RemoveApp removes an app. Its tokens stay valid, but lose their rights.
func (e *Entra) RemoveApp(tenantID, clientID string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if key := strings.ToLower(clientID); strings.EqualFold(e.apps[key].TenantID, tenantID) {
		delete(e.apps, key)
	}
}

func (a App) tenants() []string {
	return append([]string{a.TenantID, cmp.Or(a.Domain, a.TenantID)}, a.ExtraTenants...)
}

func (e *Entra) app(clientID string) (App, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	app, ok := e.apps[strings.ToLower(clientID)]
	return app, ok
}

func (e *Entra) checkTenant(tenant string) *refusal {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.tenants[strings.ToLower(tenant)] {
		return refuse(http.StatusBadRequest, "AADSTS90002", "Tenant '%s' not found.", tenant)
	}
	return nil
}

func (e *Entra) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseForm(); err != nil {
		writeEntraRefusal(w, refuse(http.StatusBadRequest, "AADSTS9002313", "The request is malformed."))
		return
	}
	e.routes.ServeHTTP(w, r)
}

func (e *Entra) serveConfiguration(w http.ResponseWriter, r *http.Request) {
	if fault := e.record(r, Call{Action: Discovery}); fault.intercept(w, r, writeEntraRefusal) {
		return
	}
	if refused := e.checkTenant(r.PathValue("tenant")); refused != nil {
		writeEntraRefusal(w, refused)
		return
	}
	authority := "https://" + r.Host + "/" + r.PathValue("tenant")
	writeJSON(w, http.StatusOK, object{
		"issuer":                 authority + "/v2.0",
		"authorization_endpoint": authority + "/oauth2/v2.0/authorize",
		"token_endpoint":         authority + "/oauth2/v2.0/token",
	})
}

func (e *Entra) serveClientCredentials(w http.ResponseWriter, r *http.Request) {
	fault := e.record(r, Call{Action: ClientCredentials, Identity: r.Form.Get("client_id")})
	if fault.intercept(w, r, writeEntraRefusal) {
		return
	}
	token, refused := e.signIn(r)
	if refused != nil {
		writeEntraRefusal(w, refused)
		return
	}
	seconds := int((token.lifetime() + fault.ExpirySkew).Seconds())
	writeJSON(w, http.StatusOK, object{"token_type": "Bearer", "access_token": e.issue(token), "expires_in": seconds, "ext_expires_in": seconds})
}

func (e *Entra) serveManagedIdentity(w http.ResponseWriter, r *http.Request) {
	clientID, resource := r.Form.Get("client_id"), r.Form.Get("resource")
	fault := e.record(r, Call{Action: ManagedIdentityToken, Identity: clientID})
	if fault.intercept(w, r, writeIdentityRefusal) {
		return
	}
	app, _ := e.app(clientID)
	switch {
	case r.Header.Get("X-IDENTITY-HEADER") != IdentityHeader:
		writeIdentityRefusal(w, refuse(http.StatusUnauthorized, "", "X-IDENTITY-HEADER is missing or wrong."))
	case r.Form.Get("api-version") != "2019-08-01" || resource == "":
		writeIdentityRefusal(w, refuse(http.StatusBadRequest, "", "A resource and api-version 2019-08-01 are required."))
	case !app.ManagedIdentity:
		writeIdentityRefusal(w, refuse(http.StatusBadRequest, "", "No managed identity with that client ID is assigned here."))
	default:
		token := Token{TenantID: app.TenantID, ClientID: app.ClientID, Audience: resource}
		writeJSON(w, http.StatusOK, object{
			"token_type":   "Bearer",
			"access_token": e.issue(token),
			"expires_on":   strconv.FormatInt(time.Now().Add(token.lifetime()+fault.ExpirySkew).Unix(), 10),
			"resource":     resource,
			"client_id":    app.ClientID,
		})
	}
}

func writeEntraRefusal(w http.ResponseWriter, refused *refusal) {
	kind := "invalid_request"
	switch {
	case refused.status == http.StatusUnauthorized:
		kind = "invalid_client"
	case refused.status >= http.StatusTooManyRequests:
		kind = "temporarily_unavailable"
	}
	requestID := uuid.NewString()
	body := object{"error": kind, "error_description": refused.message, "trace_id": requestID, "correlation_id": uuid.NewString()}
	if number, err := strconv.Atoi(strings.TrimPrefix(refused.code, "AADSTS")); err == nil {
		body["error_codes"] = []int{number}
		body["error_description"] = "AADSTS" + strconv.Itoa(number) + ": " + refused.message + " Trace ID: " + requestID
	}
	w.Header().Set("x-ms-request-id", requestID)
	writeJSON(w, refused.status, body)
}

func writeIdentityRefusal(w http.ResponseWriter, refused *refusal) {
	writeJSON(w, refused.status, object{"statusCode": refused.status, "message": cmp.Or(refused.message, refused.code), "correlationId": uuid.NewString()})
}

func containsFold(list []string, want string) bool {
	return slices.ContainsFunc(list, func(s string) bool { return strings.EqualFold(s, want) })
}
