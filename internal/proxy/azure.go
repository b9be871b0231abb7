package proxy

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/lease"
)

var appService = &protocol{
	name:       "azure",
	presented:  azureAuthToken,
	authAdvice: "the X-IDENTITY-HEADER header must be the content of the proxy's auth token file; or ask /azure/CONTENT, with the header Metadata: true",
	timeout:    10 * time.Second,
	reply:      azureReply,
	errorBody: func(r *rejection) any {
		return map[string]any{"statusCode": r.status, "message": r.Error()}
	},
}

// azureAuthToken also takes the auth token from the path, for Terraform's provider, which can send no
// header but Metadata. A forged GET cannot send that one, so a leaked URL is not enough.
func azureAuthToken(r *http.Request) []string {
	if inPath, ok := strings.CutPrefix(r.URL.Path, "/azure/"); ok && inPath != "" && r.Header.Get("Metadata") == "true" {
		return []string{inPath}
	}
	return r.Header.Values("X-IDENTITY-HEADER")
}

// azureParameters are all that a request may carry. The last two are hints that
// are safe to ignore. Any other, such as object_id, may select an identity in a
// way that the proxy cannot check.
var azureParameters = []string{"api-version", "resource", "client_id", "xms_cc", "token_sha256_to_refresh"}

func azureReply(ctx context.Context, w *watcher, r *http.Request) (any, error) {
	query, err := parseAzureQuery(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	token, err := azureToken(ctx, w, query.Get("resource"))
	if err != nil {
		return nil, err
	}
	clientID := token.Identity.GetClientId()
	if asked := query.Get("client_id"); asked != "" && !strings.EqualFold(asked, clientID) {
		return nil, invalid(http.StatusBadRequest, "client_id must be the target's, "+clientID+", or absent: check AZURE_CLIENT_ID")
	}
	expires := lease.Azure(token.ExpiresAt).Unix()
	return map[string]any{
		"access_token": token.Reveal().GetAzure().GetAccessToken(),
		"expires_on":   strconv.FormatInt(expires, 10),
		"expires_in":   strconv.FormatInt(expires-time.Now().Unix(), 10), // Terraform's provider reads only this.
		"resource":     query.Get("resource"),
		"token_type":   "Bearer",
		"client_id":    clientID,
	}, nil
}

func parseAzureQuery(raw string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, invalid(http.StatusBadRequest, "the query is malformed")
	}
	for name, values := range query {
		if len(values) > 1 || !slices.Contains(azureParameters, name) {
			return nil, invalid(http.StatusBadRequest, "the query has a repeated or unsupported parameter: only client_id may name the identity")
		}
	}
	if resource := query.Get("resource"); resource == "" || strings.ContainsFunc(resource, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, invalid(http.StatusBadRequest, "resource must be a URI or an application ID")
	}
	return query, nil
}

// azureToken returns the watched token for Azure Resource Manager, which SDKs
// name by its endpoint or its audience. Other resources are fetched on demand.
func azureToken(ctx context.Context, w *watcher, resource string) (*client.Token, error) {
	cloud := w.config.Load().GetAzure()
	for _, arm := range []string{cloud.GetArmEndpoint(), cloud.GetArmAudience()} {
		if arm != "" && strings.TrimSuffix(resource, "/") == strings.TrimSuffix(arm, "/") {
			return w.token(ctx)
		}
	}
	scope := strings.TrimSuffix(resource, "/.default") + "/.default"
	return w.fetch(ctx, &brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{Scopes: []string{scope}}})
}
