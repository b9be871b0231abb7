package cloudsim

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"
)

// ARM simulates the Key Vault routes of Azure Resource Manager. It accepts only
// Entra's tokens, with the rights that the [App] has at the time of the call.
type ARM struct {
	recorder
	entra  *Entra
	routes *http.ServeMux

	mu        sync.Mutex        // guards the fields below, and is held while a route runs
	groups    map[string]bool   // by groupKey
	locks     map[string]Lock   // by groupKey
	vaults    map[string]*Vault // live and deleted, by lower-case name, which is unique worldwide
	buckets   map[bucketKey]*rate.Limiter
	throttled int
	timing    Timing
}

// Timing is how long ARM's slow operations take. Both start at zero, which
// still leaves the first reply saying that the work is under way.
type Timing struct{ Provision, Purge time.Duration }

// armRequest is a request that may go ahead.
type armRequest struct {
	*http.Request
	subscription, group, location, name string
	seesSubscription                    bool
}

// An armRoute answers a request, or returns a refusal for its caller to write.
type armRoute func(http.ResponseWriter, armRequest) *refusal

func newARM(entra *Entra) *ARM {
	a := &ARM{
		entra:   entra,
		routes:  http.NewServeMux(),
		groups:  map[string]bool{},
		locks:   map[string]Lock{},
		vaults:  map[string]*Vault{},
		buckets: map[bucketKey]*rate.Limiter{},
	}
	const (
		vault    = "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.KeyVault/vaults/{name}"
		provider = "/subscriptions/{subscription}/providers/Microsoft.KeyVault"
		deleted  = provider + "/locations/{location}/deletedVaults/{name}"
	)
	a.route("GET "+vault, GetVault, a.get)
	a.route("PUT "+vault, PutVault, a.put)
	a.route("DELETE "+vault, DeleteVault, a.delete)
	a.route("GET "+provider+"/deletedVaults", ListDeletedVaults, a.listDeleted)
	a.route("GET "+deleted, GetDeletedVault, a.getDeleted)
	a.route("POST "+deleted+"/purge", PurgeVault, a.purge)
	a.route("GET "+provider+"/locations/{location}/operationResults/{name}", GetPurgeResult, a.purgeResult)
	return a
}

func (a *ARM) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Form = r.URL.Query()
	a.routes.ServeHTTP(w, r)
}

func (a *ARM) route(pattern string, action Action, serve armRoute) {
	a.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		request := armRequest{
			Request:      r,
			subscription: r.PathValue("subscription"),
			group:        r.PathValue("group"),
			location:     canonicalLocation(r.PathValue("location")),
			name:         r.PathValue("name"),
		}
		token, _ := a.entra.Lookup(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		fault := a.record(r, Call{Action: action, Identity: strings.ToLower(cmp.Or(request.name, request.subscription)), ClientID: token.ClientID})
		if fault.Applied {
			a.answer(httptest.NewRecorder(), request, token, serve)
		}
		if !fault.intercept(w, r, writeARMRefusal) {
			a.answer(w, request, token, serve)
		}
	})
}

func (a *ARM) answer(w http.ResponseWriter, r armRequest, token Token, serve armRoute) {
	app, _ := a.entra.app(token.ClientID)
	r.seesSubscription = containsFold(app.Subscriptions, r.subscription)
	// A list is filtered, not refused: it has no name.
	allowed := r.seesSubscription || r.name == "" || containsFold(app.ResourceGroups, groupKey(r.subscription, r.group))

	a.mu.Lock()
	defer a.mu.Unlock()
	var no *refusal
	switch {
	case token.ClientID == "":
		no = refuse(http.StatusUnauthorized, "InvalidAuthenticationToken", "The access token is invalid.")
	case !time.Now().Before(token.Expires):
		no = refuse(http.StatusUnauthorized, "ExpiredAuthenticationToken", "The access token has expired.")
	case !armAccepts(r.Host, token.Audience):
		no = refuse(http.StatusUnauthorized, "InvalidAuthenticationTokenAudience", "The access token is for %s.", token.Audience)
	case r.Form.Get("api-version") < "2026-02-01":
		no = refuse(http.StatusBadRequest, "InvalidApiVersionParameter", "The api-version is missing or retired.")
	case !allowed:
		no = refuse(http.StatusForbidden, "AuthorizationFailed", "The client '%s' has no authorization over scope '%s'.", token.ClientID, r.URL.Path)
	case !a.bucketOf(r, token).Allow():
		a.throttled++
		setRetryAfter(w, time.Second)
		no = refuse(http.StatusTooManyRequests, "TooManyRequests", "The subscription's request limit is used up.")
	case r.group != "" && !a.groups[groupKey(r.subscription, r.group)]:
		no = refuse(http.StatusNotFound, "ResourceGroupNotFound", "Resource group '%s' could not be found.", r.group)
	case a.locks[groupKey(r.subscription, r.group)].forbids(r.Method):
		no = refuse(http.StatusConflict, "ScopeLocked", "The scope '%s' is locked against this operation.", r.URL.Path)
	default:
		no = serve(w, r)
	}
	if no != nil {
		writeARMRefusal(w, no)
	}
}

// armAccepts reports whether ARM at host takes a token for this audience. A real
// host takes only its own cloud's, and any other stands for all three.
func armAccepts(host, audience string) bool {
	here, home := armAuthority("https://"+host), armAuthority(audience)
	return home != "" && (here == "" || here == home)
}

// SetTiming applies to operations that start from now on.
func (a *ARM) SetTiming(timing Timing) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timing = timing
}

// AddGroup creates a resource group.
func (a *ARM) AddGroup(subscription, group string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.groups[groupKey(subscription, group)] = true
}

// A Lock is the level of a management lock.
type Lock string

// The locks.
const (
	CanNotDelete Lock = "CanNotDelete"
	ReadOnly     Lock = "ReadOnly"
)

func (l Lock) forbids(method string) bool {
	return l == ReadOnly && method != http.MethodGet || l == CanNotDelete && method == http.MethodDelete
}

// LockGroup locks a resource group and its vaults. The zero Lock unlocks them.
func (a *ARM) LockGroup(subscription, group string, lock Lock) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.locks[groupKey(subscription, group)] = lock
}

func groupKey(subscription, group string) string { return strings.ToLower(subscription + "/" + group) }

func canonicalLocation(location string) string {
	return strings.ToLower(strings.ReplaceAll(location, " ", ""))
}

func writeARMRefusal(w http.ResponseWriter, no *refusal) {
	code := cmp.Or(no.code, strings.ReplaceAll(http.StatusText(no.status), " ", ""))
	w.Header().Set("x-ms-request-id", uuid.NewString())
	writeJSON(w, no.status, object{"error": object{"code": code, "message": no.message}})
}
