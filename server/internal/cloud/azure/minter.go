// Package azure gets tokens from Entra ID, and logins with them, through the Azure SDK.
package azure

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/cloud"
)

// maxLifetime is that of a token with continuous access evaluation. A later expiry
// comes from a wrong clock.
const maxLifetime = 28 * time.Hour

// Minter turns Azure credentials into tokens.
type Minter struct {
	cloud      resolver.AzureCloud
	entra, acr *cloud.Client
	assertions *cloud.Assertions
	signatures *cloud.Limiter
}

// NewMinter returns a Minter that calls the authority of azureCloud over network.
func NewMinter(azureCloud resolver.AzureCloud, network *cloud.Network, assertions *cloud.Assertions) *Minter {
	return &Minter{
		cloud: azureCloud, assertions: assertions, signatures: cloud.NewSigningLimiter(),
		entra: network.Client(plan.CloudAzure, "Entra"), acr: network.Client(plan.CloudAzure, "ACR"),
	}
}

// Mint implements cloud.Minter.
func (m *Minter) Mint(ctx context.Context, credential plan.Credential, attempt cache.Attempt, _ cloud.Cached) (*cache.Token, error) {
	c, claims := credential.(*plan.Azure), attempt.Claims
	// The SDK caches managed identities' tokens for the whole process, and only
	// claims get past that. It does not send them.
	if c.Method == brokerv1.Method_METHOD_MANAGED_IDENTITY {
		claims = cmp.Or(claims, "{}")
	}
	token, err := m.call(ctx, c, claims)
	if isRetryable(err) {
		token, err = m.call(ctx, c, claims)
	}
	return token, err
}

func (m *Minter) call(ctx context.Context, c *plan.Azure, claims string) (token *cache.Token, err error) {
	assertion, err := m.assertion(ctx, c)
	if err != nil {
		return nil, err
	}
	err = m.entra.Call(ctx, c.ConcurrencyKey, func(ctx context.Context, exchange *cloud.Exchange) error {
		credential, err := m.newCredential(c, assertion, exchange)
		if err != nil {
			return fmt.Errorf("the SDK rejects %s: %w", c.Source, err)
		}
		latest := time.Now().Add(maxLifetime)
		got, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{c.Scope}, EnableCAE: c.EnableCAE, Claims: claims})
		if err != nil || !cloud.IsTokenText(got.Token) {
			return classify(c, assertion, exchange)
		}
		token = &cache.Token{AccessToken: secret.New(got.Token), ExpiresAt: cloud.ClampExpiry(got.ExpiresOn, latest)}
		return nil
	})
	return token, err
}

// assertion returns the JWT that proves c, if its method uses one.
func (m *Minter) assertion(ctx context.Context, c *plan.Azure) (secret.Value, error) {
	switch {
	case c.Federation != nil:
		return m.assertions.Get(ctx, &c.Common)
	case c.Method == brokerv1.Method_METHOD_CLIENT_CERTIFICATE:
		return m.sign(ctx, c, runtime.JoinPaths(m.cloud.AuthorityHost(), c.TenantID, "oauth2/v2.0/token"))
	}
	return secret.Value{}, nil
}

// newCredential is called for each fetch: the SDK's credentials cache for
// themselves, cannot be told to refresh, and hide a refresh that fails.
func (m *Minter) newCredential(c *plan.Azure, assertion secret.Value, exchange *cloud.Exchange) (azcore.TokenCredential, error) {
	client := azcore.ClientOptions{
		Cloud:     azcloud.Configuration{ActiveDirectoryAuthorityHost: m.cloud.AuthorityHost()},
		Transport: exchange,
		Retry:     policy.RetryOptions{MaxRetries: -1}, // the cache backs off
	}
	// Instance discovery asks the public cloud whether to trust the authority. The
	// operator chose it, and no tenant can.
	switch c.Method {
	case brokerv1.Method_METHOD_CLIENT_SECRET:
		return azidentity.NewClientSecretCredential(c.TenantID, c.ClientID, c.Secret.Reveal(),
			&azidentity.ClientSecretCredentialOptions{ClientOptions: client, DisableInstanceDiscovery: true})
	case brokerv1.Method_METHOD_CLIENT_CERTIFICATE, brokerv1.Method_METHOD_WORKLOAD_IDENTITY:
		// Not WorkloadIdentityCredential, which fills gaps from the broker's environment.
		return azidentity.NewClientAssertionCredential(c.TenantID, c.ClientID,
			func(context.Context) (string, error) { return assertion.Reveal(), nil },
			&azidentity.ClientAssertionCredentialOptions{ClientOptions: client, DisableInstanceDiscovery: true})
	case brokerv1.Method_METHOD_MANAGED_IDENTITY:
		options := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: client}
		if c.ClientID != "" { // Otherwise it is the system-assigned identity.
			options.ID = azidentity.ClientID(c.ClientID)
		}
		return azidentity.NewManagedIdentityCredential(options)
	}
	return nil, fmt.Errorf("%v is not a method of Azure", c.Method)
}
