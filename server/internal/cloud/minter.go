// Package cloud is what the packages for each cloud implement and share: limits that keep one
// tenant from delaying another, an HTTP client that bounds each reply, and Kubernetes tokens.
package cloud

import (
	"context"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// Minter is all that the server knows of one cloud. It is given only that cloud's credentials.
type Minter interface {
	// Mint gets a new token. Its errors are refusals.
	Mint(ctx context.Context, c plan.Credential, attempt cache.Attempt, cached Cached) (*cache.Token, error)
	// Trust returns what the cloud must be told before Mint can succeed. Its errors are refusals.
	Trust(ctx context.Context, c plan.Credential) ([]*brokerv1.Trust, error)
	// LogIn gets a login with the token of its parent. LoginMinter calls it.
	LogIn(ctx context.Context, c *plan.Login, parent *cache.Token) (*cache.Token, error)
	Encoder
}

// Cached returns the token of an earlier link of a chain, through the cache.
type Cached func(context.Context, plan.Credential, cache.Freshness) (*cache.Token, error)

// Encoder fills in a cloud's own part of each gRPC reply.
type Encoder interface {
	EncodeToken(out *brokerv1.Token, token *cache.Token)
	EncodeConfig(out *brokerv1.GetClientConfigResponse, p *plan.Plan, target *brokerv1.Target)
}
