package server

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// maxPlanAge is how long a plan is trusted. After that, the request is resolved again before each
// call to a cloud. It is not 0, since a consistent read can be ahead of the Reader's copy.
const maxPlanAge = time.Second

// origin is the request that caused a fetch. The cache keeps the origin and not the plan, because a
// plan holds secrets. Each refresh resolves the origin again, so the current policy must allow the
// refresh.
type origin struct {
	resolver   *resolver.Resolver
	caller     string
	namespace  string
	request    resolver.Request
	resolvedAt time.Time
}

// originOf returns the origin for a call that has just been resolved.
func (s *Server) originOf(c *call) *origin {
	o := &origin{resolver: c.caller.resolver, caller: c.caller.name, namespace: c.target.GetNamespace(), request: c.request, resolvedAt: time.Now()}
	if c.target.GetConsistentRead() { // Only the call's own consistent read was rate-limited, so refreshes make none.
		target := proto.CloneOf(c.target)
		target.ConsistentRead = false
		o.request, _ = s.resolver.Parse(target, c.options) // The rest has been parsed before.
	}
	return o
}

// resolve resolves the request again, from the Reader's copy of the objects.
func (o *origin) resolve(ctx context.Context) (*plan.Plan, error) {
	return o.resolver.Resolve(ctx, o.caller, &o.request)
}

// planFor resolves the request again, and returns the plan or the link of its chain that has key.
// It returns cache.ErrSuperseded if neither has key, or if the request is refused.
func (o *origin) planFor(ctx context.Context, key plan.Key) (*plan.Plan, error) {
	p, err := o.resolve(ctx)
	if err != nil {
		return nil, cache.ErrSuperseded
	}
	for keyOf(p) != key {
		if p.AWS() == nil || p.AWS().Parent == nil {
			return nil, cache.ErrSuperseded
		}
		p = &plan.Plan{Credential: p.AWS().Parent}
	}
	return p, nil
}

// stillResolvesTo returns a check that the request still resolves to key. The check runs before
// each call to a cloud, since a call may have waited in a queue or be a retry.
func (o *origin) stillResolvesTo(key plan.Key) func(context.Context) error {
	return func(ctx context.Context) error {
		if time.Since(o.resolvedAt) < maxPlanAge {
			return nil
		}
		_, err := o.planFor(ctx, key)
		return err
	}
}
