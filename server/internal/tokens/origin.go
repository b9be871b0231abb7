package tokens

import (
	"context"
	"time"

	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// maxPlanAge is how long a plan is trusted. After that, the request is resolved again before each
// call to a cloud. It is not 0, since a consistent read can be ahead of the Reader's copy.
const maxPlanAge = time.Second

// Origin is the request that caused a fetch. The cache keeps the origin and not the plan, because a
// plan holds secrets. Each refresh resolves the origin again, so the current policy must allow it.
type Origin struct {
	resolver          *resolver.Resolver
	caller, namespace string
	request           resolver.Request
	resolvedAt        time.Time
}

// NewOrigin returns the Origin of a request that r has just resolved.
func NewOrigin(r *resolver.Resolver, caller, namespace string, request resolver.Request) *Origin {
	// Only the request's own consistent read was rate limited, so refreshes make none.
	return &Origin{r, caller, namespace, request.FromCopy(), time.Now()}
}

// credential resolves the request again, and returns the link of its chain that has key. It returns
// cache.ErrSuperseded if there is none, or if the request is refused.
func (o *Origin) credential(ctx context.Context, key plan.Key) (plan.Credential, error) {
	if p, err := o.resolver.Resolve(ctx, o.caller, &o.request); err == nil {
		for link := p.Credential; link != nil; link = link.AssumedWith() {
			if link.Key() == key {
				return link, nil
			}
		}
	}
	return nil, cache.ErrSuperseded
}

// stillResolvesTo returns a check that the request still resolves to key. The check runs before
// each call to a cloud, since a call may have waited in a queue or be a retry, and again before a
// token that was waited for is handed out.
func (o *Origin) stillResolvesTo(key plan.Key) func(context.Context) error {
	return func(ctx context.Context) error {
		if time.Since(o.resolvedAt) < maxPlanAge {
			return nil
		}
		_, err := o.credential(ctx, key)
		return err
	}
}
