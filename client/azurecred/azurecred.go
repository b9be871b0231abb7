// Package azurecred provides an azcore.TokenCredential that gets tokens from the broker.
package azurecred

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

// Credential is the azcore.TokenCredential of one target. It keeps each token
// until its RefreshAt. It keeps to the subscription of its first token, as a
// client.Pin does, and is safe for concurrent use.
type Credential struct {
	broker *client.Client
	target *brokerv1.Target
	pin    client.Pin

	mu     sync.Mutex // guards tokens
	tokens map[string]*client.Token
}

// New returns the credential of an Azure target. It calls nothing, so it is
// cheap to make one for each reconcile.
func New(broker *client.Client, target *brokerv1.Target) *Credential {
	return &Credential{broker: broker, target: proto.CloneOf(target), tokens: map[string]*client.Token{}}
}

// GetToken implements azcore.TokenCredential. The broker's errors are
// *client.Error.
//
// ExpiresOn is the token's RefreshAt, not its real expiry: the SDK ignores a failed
// refresh until ExpiresOn, and would go on using a token that was refused.
func (c *Credential) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if c.target.GetAzure() == nil {
		return azcore.AccessToken{}, errors.New("azurecred: the target is not an Azure target")
	}
	key := fmt.Sprintf("%q %q %t", options.Scopes, options.TenantID, options.EnableCAE)
	if cached, ok := c.cached(key, options.Claims != ""); ok {
		return accessToken(cached), nil
	}
	token, err := c.broker.Token(ctx, c.target, &brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{
		Scopes:    options.Scopes,
		TenantId:  options.TenantID,
		EnableCae: options.EnableCAE,
		Claims:    options.Claims,
	}})
	if err == nil {
		err = c.pin.Check(token.Identity)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		if failure, ok := errors.AsType[*client.Error](err); ok && failure.Refused() {
			clear(c.tokens)
		}
		return azcore.AccessToken{}, err
	}
	c.tokens[key] = token
	return accessToken(token), nil
}

func accessToken(token *client.Token) azcore.AccessToken {
	return azcore.AccessToken{Token: token.Reveal().GetAzure().GetAccessToken(), ExpiresOn: token.RefreshAt, RefreshOn: token.RefreshAt}
}

// cached returns the token for key, unless it needs a refresh or Azure has challenged it.
func (c *Credential) cached(key string, challenged bool) (*client.Token, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(c.tokens, func(k string, token *client.Token) bool {
		return !now.Before(token.RefreshAt) || (challenged && k == key)
	})
	token, ok := c.tokens[key]
	return token, ok
}

// ClientOptions points an ARM client at the cloud in a reply of
// client.ClientConfig, with the credential's additional tenants as auxiliary
// tenants. ARM takes at most three: with more, each call fails until AuxiliaryTenants
// is cut to those that the client needs. Given an AWS reply, the options make the
// SDK's constructors fail.
func ClientOptions(config *brokerv1.GetClientConfigResponse) *arm.ClientOptions {
	azure := config.GetAzure()
	return &arm.ClientOptions{
		AuxiliaryTenants: slices.Clone(azure.GetAdditionalTenants()),
		ClientOptions: policy.ClientOptions{
			Cloud: cloud.Configuration{
				ActiveDirectoryAuthorityHost: azure.GetAuthorityHost(),
				Services: map[cloud.ServiceName]cloud.ServiceConfiguration{
					cloud.ResourceManager: {Endpoint: azure.GetArmEndpoint(), Audience: azure.GetArmAudience()},
				},
			},
			PerRetryPolicies: []policy.Policy{auxiliaryLimit{}},
		},
	}
}

const maxAuxiliaryTokens = 3

// auxiliaryLimit counts the tokens in a request, since the caller may have changed AuxiliaryTenants.
type auxiliaryLimit struct{}

func (auxiliaryLimit) Do(request *policy.Request) (*http.Response, error) {
	if n := strings.Count(request.Raw().Header.Get("x-ms-authorization-auxiliary"), "Bearer "); n > maxAuxiliaryTokens {
		return nil, tooManyTenantsError(n)
	}
	return request.Next()
}

type tooManyTenantsError int

func (n tooManyTenantsError) Error() string {
	return fmt.Sprintf("azurecred: ARM takes at most %d auxiliary tenants, and this client has %d: shorten the credential's AZURE_ADDITIONAL_TENANTS, or the client's AuxiliaryTenants",
		maxAuxiliaryTokens, int(n))
}

// NonRetriable stops the SDK's retries.
func (tooManyTenantsError) NonRetriable() {}
