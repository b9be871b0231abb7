package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	acr "github.com/Azure/azure-sdk-for-go/sdk/containers/azcontainerregistry"
	"github.com/golang-jwt/jwt/v5"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/cloud"
)

// acrUser tells ACR that the password is a refresh token.
const acrUser = "00000000-0000-0000-0000-000000000000"

// LogIn implements cloud.Minter. The parent's token has the service's own audience, and AKS takes it as it is.
func (m *Minter) LogIn(ctx context.Context, c *plan.Login, parent *cache.Token) (*cache.Token, error) {
	if c.Target.Service == plan.Cluster {
		// The cluster reads the token's own expiry, which is a little earlier than the SDK's.
		expiresAt, _ := expiryOf(parent.AccessToken.Reveal())
		return &cache.Token{Password: parent.AccessToken, ExpiresAt: cmp.Or(expiresAt, parent.ExpiresAt)}, nil
	}
	return m.logInToACR(ctx, c, parent)
}

func (m *Minter) logInToACR(ctx context.Context, c *plan.Login, parent *cache.Token) (login *cache.Token, err error) {
	host := c.Target.Name
	err = m.acr.Call(ctx, c.ConcurrencyKey, func(ctx context.Context, exchange *cloud.Exchange) error {
		client, err := acr.NewAuthenticationClient("https://"+host, &acr.AuthenticationClientOptions{
			ClientOptions: azcore.ClientOptions{Transport: exchange, Retry: policy.RetryOptions{MaxRetries: -1}},
		})
		if err != nil {
			return fmt.Errorf("the SDK rejects %s: %w", host, err)
		}
		out, err := client.ExchangeAADAccessTokenForACRRefreshToken(ctx, acr.PostContentSchemaGrantTypeAccessToken, host,
			&acr.AuthenticationClientExchangeAADAccessTokenForACRRefreshTokenOptions{
				Tenant: &c.Parent.(*plan.Azure).TenantID, AccessToken: new(parent.AccessToken.Reveal()),
			})
		if err != nil || out.RefreshToken == nil {
			return classifyACR(c, exchange)
		}
		expiresAt, ok := expiryOf(*out.RefreshToken)
		if !ok || !cloud.IsTokenText(*out.RefreshToken) {
			return classifyACR(c, exchange)
		}
		login = &cache.Token{Username: acrUser, Password: secret.New(*out.RefreshToken), ExpiresAt: expiresAt}
		return nil
	})
	return login, err
}

// expiryOf reads a JWT that only its issuer can verify.
func expiryOf(token string) (time.Time, bool) {
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil || claims.ExpiresAt == nil {
		return time.Time{}, false
	}
	return claims.ExpiresAt.Time, true
}

func classifyACR(c *plan.Login, x *cloud.Exchange) error {
	reply := cloud.ErrorReply{Source: c.Source, RequestID: x.Header.Get("X-Ms-Correlation-Request-Id")}
	var body struct{ Errors []json.RawMessage }
	if !x.IsRefusal() || json.Unmarshal(x.Body, &body) != nil || len(body.Errors) == 0 { // A page with no error is a proxy's.
		return x.Unavailable(reply, "")
	}
	return x.Refused(reply, c.Target.Name, "the identity needs a role on the registry, such as AcrPull, and the registry's firewall must let the broker in")
}
