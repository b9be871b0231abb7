package server

import (
	"context"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/plan"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// call is a request from an authenticated caller, and how far it has come.
type call struct {
	rpc     string
	caller  *caller
	target  *brokerv1.Target
	options *brokerv1.TokenOptions

	request resolver.Request // once it is admitted
	plan    *plan.Plan       // once it is resolved
	token   cache.Result     // once it has one
}

// decider is the resolver, or a watch on it.
type decider interface {
	Resolve(ctx context.Context, caller string, req *resolver.Request) (*plan.Plan, error)
}

// admit is the start of the road, which a stream takes once and Explain shares.
func (s *Server) admit(c *call) (err error) {
	if err := s.limits.requests.spend(limitKey{caller: c.caller.name}); err != nil {
		return err
	}
	if c.request, err = s.resolver.Parse(c.target, c.options); err != nil || !c.target.GetConsistentRead() {
		return err
	}
	if err := s.limits.consistentReads.spend(c.forNamespace()); err != nil {
		return err
	}
	return s.limits.allConsistentReads.spend(limitKey{caller: c.caller.name})
}

// obtain is the one road to a token: authorize, resolve, cache. Whatever comes of
// it goes through conclude before any reply.
func (s *Server) obtain(ctx context.Context, c *call, by decider) (err error) {
	c.token = cache.Result{}
	if c.plan, err = by.Resolve(ctx, c.caller.name, &c.request); err != nil {
		return err
	}
	token, err := s.tokens.get(ctx, c.plan, cache.Freshness{
		MinValidity:         c.options.GetMinValidity().AsDuration(),
		RejectedFingerprint: c.options.GetRejectedFingerprint(),
		Claims:              c.options.GetAzure().GetClaims(),
	}, func() error { return s.limits.fetches.spend(c.forNamespace()) })
	if err != nil {
		return err
	}
	if err := c.plan.CheckAccount(token.AccountID); err != nil {
		return err
	}
	c.token = token
	return nil
}

// answer takes the whole road for a call with one reply.
func (s *Server) answer(ctx context.Context, c *call) error {
	err := s.admit(c)
	if err == nil {
		err = s.obtain(ctx, c, s.resolver)
	}
	return s.conclude(c, err)
}

func (c *call) forNamespace() limitKey { return limitKey{c.caller.name, c.target.GetNamespace()} }
