package entra

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
)

// regionalHost is SERVICE.NAMESPACE.svc, which MSAL makes of the region SERVICE and the authority
// NAMESPACE.svc. It then expects the authority as the issuer.
var regionalHost = regexp.MustCompile(`^[^.]+\.([^.]+\.svc(?::\d+)?)$`)

// discoveryOf sends a client back to the host by which it came. It is the same whether or not the
// tenant exists.
func discoveryOf(host, tenant string) map[string]string {
	base := "https://" + host + "/" + tenant
	issuer, oauth := base, base+"/oauth2"
	if tenant != adfs {
		issuer, oauth = "https://"+regionalHost.ReplaceAllString(host, "$1")+"/"+tenant+"/v2.0", oauth+"/v2.0"
	}
	// The SDKs require all four, and use only token_endpoint.
	return map[string]string{"issuer": issuer, "token_endpoint": oauth + "/token", "authorization_endpoint": oauth + "/authorize", "jwks_uri": base + "/discovery/keys"}
}

// instanceOf answers a client that sends all its requests for Entra here, as to a token proxy.
func instanceOf(host, authorizationEndpoint string) map[string]any {
	var tenant string
	if u, err := url.Parse(authorizationEndpoint); err == nil {
		tenant, _, _ = strings.Cut(strings.TrimPrefix(u.EscapedPath(), "/"), "/")
	}
	return map[string]any{
		"tenant_discovery_endpoint": "https://" + host + "/" + cmp.Or(tenant, "common") + "/v2.0/.well-known/openid-configuration",
		"metadata":                  []any{map[string]any{"preferred_network": host, "preferred_cache": host, "aliases": []string{host}}},
	}
}
