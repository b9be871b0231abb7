package server

import (
	"context"
	"crypto/x509"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// call is a request from an authenticated caller, with the result of each step so far.
type call struct {
	rpc     string
	caller  *caller
	target  *brokerv1.Target
	options *brokerv1.TokenOptions

	request resolver.Request  // once it is admitted
	plan    *plan.Plan        // once it is resolved
	token   cache.Result      // once it has one
	issued  *x509.Certificate // in place of a token, for Enroll
}

// planResolver is the resolver, or a watch on it.
type planResolver interface {
	Resolve(ctx context.Context, caller string, req *resolver.Request) (*plan.Plan, error)
}

// admit applies the rate limits and parses the request. A stream does this once.
func (s *Server) admit(c *call) (err error) {
	if err := s.limits.requests.allow(limitKey{caller: c.caller.name}); err != nil {
		return err
	}
	if c.request, err = s.resolver.Parse(c.target, c.options); err != nil {
		return err
	}
	if !c.target.GetConsistentRead() {
		return nil
	}
	return s.limits.allowConsistentRead(c.forNamespace())
}

// resolveToken is the only path to a token: authorize, resolve, cache. Its result must
// go through auditAndStatus before any reply.
func (s *Server) resolveToken(ctx context.Context, c *call, plans planResolver) (err error) {
	c.token = cache.Result{}
	if c.plan, err = plans.Resolve(ctx, c.caller.name, &c.request); err != nil {
		return err
	}
	// Each token has an audit line, and these callers can be tenants.
	if c.caller.isPod {
		if err := s.limits.podRequests.allow(c.forNamespace()); err != nil {
			return err
		}
	}
	fresh := cache.Freshness{
		MinValidity:         c.options.GetMinValidity().AsDuration(),
		RejectedFingerprint: c.options.GetRejectedFingerprint(),
		Claims:              c.options.GetAzure().GetClaims(),
	}
	token, ok := s.tokens.cached(c.plan, fresh)
	if !ok {
		admit := func() error { return s.limits.fetches.allow(c.forNamespace()) }
		token, err = s.tokens.get(ctx, c.plan, s.originOf(c), fresh, admit)
	}
	s.uses.recordRequest(ctx, c, token, err)
	if err != nil {
		return err
	}
	if err := c.plan.CheckAccount(token.AccountID); err != nil {
		return err
	}
	c.token = token
	return nil
}

// handleUnary runs every step for a call with one reply.
func (s *Server) handleUnary(ctx context.Context, c *call) error {
	err := s.admit(c)
	if err == nil {
		err = s.resolveToken(ctx, c, c.caller.resolver)
	}
	return s.auditAndStatus(c, err)
}

func (c *call) forNamespace() limitKey { return limitKey{c.caller.name, c.target.GetNamespace()} }
