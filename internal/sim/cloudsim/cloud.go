// Package cloudsim simulates Entra ID, AWS STS, the logins of ECR and ACR, and the Key Vault
// routes of Azure Resource Manager, strictly enough that what the real SDKs get from it
// they would also get from the clouds. It starts no goroutine until Listen and
// reads the time only from time.Now, so it works in a testing/synctest bubble.
//
// Register who exists:
//
//	cloud := cloudsim.New()
//	cloud.Entra.SetApp(cloudsim.App{TenantID: tenant, ClientID: id, Secrets: []string{"s3cret"}})
//	cloud.STS.SetUser(cloudsim.User{ARN: user, AccessKeyID: "AKIA…", SecretAccessKey: "…"})
//	cloud.STS.SetRole(cloudsim.Role{ARN: role, Trusts: []string{user}})
//	jwt := cloud.NewIssuer("https://cluster.example").Token("team-a", "aso-workload", audience, time.Hour)
//
// Reach it in one of two ways. [Cloud.Client] opens no socket and answers for
// any host name, the real ones included. [Cloud.Listen] serves on 127.0.0.1 for
// other processes.
//
// Ask what happened, or make it misbehave. Every service has these methods:
//
//	cloud.STS.Count(cloudsim.AssumeRole, role)
//	cloud.Entra.Calls(cloudsim.Any, id)[0].Params.Get("scope")
//	lift := cloud.Entra.Inject(cloudsim.Fault{Identity: id, Status: 429, RetryAfter: time.Minute})
//
// [Entra.Lookup] and [STS.Lookup] say whose a token or an access key is, and
// [ARM.Vault] what has become of a Key Vault.
package cloudsim

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
)

// Cloud simulates Entra ID, STS, ARM and the registries. It is safe for concurrent use.
type Cloud struct {
	Entra      *Entra
	STS        *STS
	ARM        *ARM
	Registries *Registries

	issuers *issuers
}

// New returns a Cloud with no apps, users or roles.
func New() *Cloud {
	trusted := &issuers{}
	entra, sts := newEntra(trusted), newSTS(trusted)
	return &Cloud{Entra: entra, STS: sts, ARM: newARM(entra), Registries: &Registries{entra: entra, sts: sts}, issuers: trusted}
}

// ServeHTTP picks a service by the request's path, whatever its host.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("X-Amz-Target") == ecrTarget:
		c.Registries.serveECR(w, r)
	case r.URL.Path == ExchangePath:
		c.Registries.serveACR(w, r)
	case strings.Trim(r.URL.Path, "/") == "":
		c.STS.ServeHTTP(w, r)
	case strings.HasPrefix(r.URL.Path, "/subscriptions/"):
		c.ARM.ServeHTTP(w, r)
	default:
		c.Entra.ServeHTTP(w, r)
	}
}

// Client returns a client that never dials: see [Cloud.RoundTrip].
func (c *Cloud) Client() *http.Client {
	return &http.Client{Transport: c}
}

// RoundTrip answers a request for any host on the calling goroutine. It fails
// with the context's error if that ends first.
func (c *Cloud) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	served := r.Clone(ctx)
	if served.Body == nil {
		served.Body = http.NoBody
	}
	defer func() { _ = served.Body.Close() }()
	if served.Host == "" {
		served.Host = r.URL.Host
	}
	reply := httptest.NewRecorder()
	if ctx.Err() == nil {
		c.ServeHTTP(reply, served)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	response := reply.Result()
	response.Request = r
	return response, nil
}

// object is a JSON object.
type object = map[string]any

// listOf returns the items of one type in a JSON array, or the value itself if it has that type.
func listOf[T any](value any) (found []T) {
	items, isArray := value.([]any)
	if !isArray {
		items = []any{value}
	}
	for _, item := range items {
		if typed, ok := item.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // Only a client that has gone can fail this.
}
