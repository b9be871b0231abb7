package broker

import (
	"context"
	"fmt"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/status"
	"github.com/credbroker/credbroker/server/internal/tokens"
)

// Issued is a token whose audit line has been written.
type Issued struct {
	cache.Result
	Plan      *plan.Plan
	Identity  *brokerv1.Identity
	RequestID string
}

// Issue returns the token that a call asks for. Its error is a *Failure.
func (b *Broker) Issue(ctx context.Context, c *Call) (Issued, error) {
	err := b.admitRequest(ctx, c)
	if err == nil {
		err = b.findToken(ctx, c, c.resolver.Resolve)
	}
	return b.finish(c, err)
}

// Answer runs a call that needs no token from a cloud. answer gets the resolver that knows only the
// grants that count for the call. The error is a *Failure.
func (b *Broker) Answer(ctx context.Context, c *Call, answer func(*resolver.Resolver) error) error {
	err := b.admit(ctx, c)
	if err == nil {
		err = answer(c.resolver)
	}
	_, err = b.finish(c, err)
	return err
}

// Refuse audits a call that a transport could not pass on, and returns its *Failure.
func (b *Broker) Refuse(c *Call, cause error) error {
	_, err := b.finish(c, cause)
	return err
}

// admit authenticates the caller, and applies the limits of every call.
func (b *Broker) admit(ctx context.Context, c *Call) error {
	rules, ok := methods[c.Method]
	if !ok {
		return fmt.Errorf("the method %s has no rules", c.Method)
	}
	if c.resolver = b.resolvers[c.Caller.Access]; rules.status {
		c.resolver = c.resolver.ForStatus()
	}
	if err := c.Caller.authenticate(ctx); err != nil {
		return err
	}
	return b.limits.allowCall(c)
}

// admitRequest is admit for a call that names a credential. A stream does this once.
func (b *Broker) admitRequest(ctx context.Context, c *Call) (err error) {
	if err := b.admit(ctx, c); err != nil {
		return err
	}
	if c.Parse != nil {
		c.request, err = c.Parse(c.resolver)
	} else {
		c.request, err = c.resolver.Parse(c.Target, c.Options)
	}
	if err != nil {
		return err
	}
	return b.limits.allowConsistentRead(c)
}

// resolveFunc is the Resolve of a resolver, or of a watch on it.
type resolveFunc func(ctx context.Context, caller string, req *resolver.Request) (*plan.Plan, error)

// findToken is the only function that gives a call a token. The call must then go through finish.
func (b *Broker) findToken(ctx context.Context, c *Call, resolve resolveFunc) (err error) {
	c.identity, c.token = nil, cache.Result{}
	if c.plan, err = resolve(ctx, c.Caller.Name, &c.request); err != nil {
		return err
	}
	c.identity = c.plan.Identity()
	if err := b.limits.allowToken(c); err != nil {
		return err
	}
	fresh := cache.Freshness{
		MinValidity:         c.Options.GetMinValidity().AsDuration(),
		RejectedFingerprint: c.Options.GetRejectedFingerprint(),
		Claims:              c.Options.GetAzure().GetClaims(),
	}
	token, ok := b.tokens.Cached(c.plan, fresh)
	if !ok {
		origin := tokens.NewOrigin(c.resolver, c.Caller.Name, c.Target.GetNamespace(), c.request)
		token, err = b.tokens.Get(ctx, c.plan.Credential, origin, fresh, func() error { return b.limits.allowFetch(c) })
	}
	// A caller's own deadline or claims can make a request fail with a good credential.
	if err == nil || ctx.Err() == nil && fresh.Claims == "" {
		b.uses.Record(status.Request{Namespace: c.Target.GetNamespace(), Caller: c.Caller.Name, IsProbe: c.Method == ProbeCredential, Plan: c.plan}, token, err)
	}
	if err != nil {
		return err
	}
	if err := c.plan.CheckAccount(token.AccountID); err != nil {
		return err
	}
	c.token, c.identity.AccountId, c.identity.Arn = token, token.AccountID, token.ARN
	return nil
}

// Explain takes the steps of Issue up to the cache, and returns each check that they made. A refusal
// is part of the reply. The error is a *Failure, and means that there is no reply.
func (b *Broker) Explain(ctx context.Context, c *Call, req *brokerv1.ExplainRequest) (*brokerv1.ExplainResponse, error) {
	if err := b.admitRequest(ctx, c); err != nil {
		return nil, b.Refuse(c, err)
	}
	explained, err := c.resolver.Explain(ctx, c.Caller.Name, req.GetAsCaller(), &c.request)
	if err != nil {
		return nil, b.Refuse(c, err)
	}
	reply := &brokerv1.ExplainResponse{Steps: explained.Steps}
	if refused := explained.Refusal; refused != nil {
		reply.Result = &brokerv1.ExplainResponse_Refusal{Refusal: &brokerv1.Refusal{Reason: string(refused.Reason), Message: refused.Message}}
		if !explained.Authorized {
			err = refused
		}
	} else {
		reply.Result = &brokerv1.ExplainResponse_Identity{Identity: explained.Plan.Identity()}
		reply.Federation = b.tokens.DescribeFederation(ctx, explained.Plan.Base().Federation)
		if req.GetIncludeTrust() {
			if err = b.limits.allowFetch(c); err == nil {
				reply.Trust, err = b.tokens.Trust(ctx, explained.Plan.Underlying())
			}
			if err != nil {
				return nil, b.Refuse(c, err)
			}
		}
	}
	_, _ = b.finish(c, err) // A caller without a grant is audited, and still gets the reply.
	return reply, nil
}
