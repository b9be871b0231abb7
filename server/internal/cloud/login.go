package cloud

import (
	"context"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

const (
	// minParentValidity keeps a login from being made with a token that is about to end.
	minParentValidity = 5 * time.Minute
	// minRenewedAge keeps a service that refuses for its own reasons from renewing a token that others share.
	minRenewedAge = time.Minute
)

// LoginMinter is the Minter of one cloud's logins.
type LoginMinter struct{ Minter }

// Mint implements Minter. It renews the parent's token if a caller wants another login, or if the
// service refuses, since that token may have been revoked.
func (m LoginMinter) Mint(ctx context.Context, credential plan.Credential, attempt cache.Attempt, cached Cached) (*cache.Token, error) {
	c := credential.(*plan.Login)
	parent, err := cached(ctx, c.Parent, cache.Freshness{MinValidity: minParentValidity})
	if err != nil {
		return nil, err
	}
	var refused error
	if !attempt.Forced {
		login, err := m.logInWith(ctx, c, parent)
		if err == nil || refusal.From(err).Reason != brokerv1.ReasonCloudRefused || parent.Age() < minRenewedAge {
			return login, err
		}
		refused = err
	}
	renewed, err := cached(ctx, c.Parent, cache.Freshness{RejectedFingerprint: parent.Fingerprint()})
	switch {
	case refused != nil && (err != nil || renewed == parent): // The refusal stands, and drops the login.
		return nil, refused
	case err != nil:
		return nil, err
	}
	return m.logInWith(ctx, c, renewed)
}

// logInWith ends every login with its parent. EKS and RDS check the parent, and for the registries
// nothing says that they never do.
func (m LoginMinter) logInWith(ctx context.Context, c *plan.Login, parent *cache.Token) (*cache.Token, error) {
	login, err := m.LogIn(ctx, c, parent)
	if err != nil {
		return nil, err
	}
	login.AccountID, login.ARN = parent.AccountID, parent.ARN
	if !parent.ExpiresAt.IsZero() {
		login.ExpiresAt = ClampExpiry(login.ExpiresAt, parent.ExpiresAt)
	}
	return login, nil
}

// EncodeToken implements Encoder.
func (LoginMinter) EncodeToken(out *brokerv1.Token, token *cache.Token) {
	out.Cloud = &brokerv1.Token_Login{Login: &brokerv1.LoginToken{Username: token.Username, Password: token.Password.Reveal()}}
}
