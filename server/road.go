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

	plan  *plan.Plan   // once it is resolved
	token cache.Result // once it has one
}

// decider is the resolver, or a watch on it.
type decider interface {
	Resolve(ctx context.Context, caller string, req *resolver.Request) (*plan.Plan, error)
}

// obtain is the one road to a token: authorize, resolve, cache. Whatever comes of
// it goes through conclude before any reply.
func (s *Server) obtain(ctx context.Context, c *call, by decider) error {
	c.plan, c.token = nil, cache.Result{}
	req, err := s.admit(c)
	if err != nil {
		return err
	}
	if c.plan, err = by.Resolve(ctx, c.caller.name, &req); err != nil {
		return err
	}

	who := limitKey{c.caller.name, c.target.GetNamespace()}
	token, err := s.tokens.get(ctx, c.plan, cache.Freshness{
		MinValidity:         c.options.GetMinValidity().AsDuration(),
		RejectedFingerprint: c.options.GetRejectedFingerprint(),
		Claims:              c.options.GetAzure().GetClaims(),
	}, func() error { return s.limits.fetches.spend(who) })
	if err != nil {
		return err
	}
	if err := c.plan.CheckAccount(token.AccountID); err != nil {
		return err
	}
	c.token = token
	return nil
}

// admit is the start of the road, which Explain shares.
func (s *Server) admit(c *call) (resolver.Request, error) {
	who := limitKey{caller: c.caller.name}
	if err := s.limits.requests.spend(who); err != nil {
		return resolver.Request{}, err
	}
	req, err := s.resolver.Parse(c.target, c.options)
	if err == nil && c.target.GetConsistentRead() {
		err = s.limits.consistentReads.spend(who)
	}
	return req, err
}
