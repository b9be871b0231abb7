package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/inventory"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/usage"
)

// maxUses bounds the pairs of a namespace and a credential that a replica remembers.
const maxUses = 100_000

// uses records the results of requests and fetches, for StatusService. A result counts only
// for the namespace that asked, so that a shared credential tells nothing of other namespaces.
type uses struct{ *usage.Table }

func newUses(r *resolver.Resolver) uses {
	return uses{usage.NewTable(maxUses, func() ([]string, bool) {
		view, err := inventory.Of(context.Background(), r)
		if err != nil {
			return nil, false
		}
		return slices.Collect(view.Namespaces()), true
	})}
}

// recordRequest records the token or the error that the cache returned for a resolved call.
func (u uses) recordRequest(ctx context.Context, c *call, token cache.Result, err error) {
	// A caller's own deadline or claims can make a request fail with a good credential.
	if err != nil && (!isCredentialsFailure(err) || ctx.Err() != nil || c.options.GetAzure().GetClaims() != "") {
		return
	}
	now := time.Now()
	use := u.Touch(c.target.GetNamespace(), sourceOf(c.plan), now)
	if c.rpc != rpcProbeCredential {
		use.RecordCaller(c.caller.name, now)
	}
	if err != nil {
		failure := refusal.From(err)
		use.RecordFailure(audienceOf(c.plan), failure.Reason, failure.Message, now)
		return
	}
	use.RecordSuccess(usage.Token{
		Audience: audienceOf(c.plan), FetchedAt: token.FetchedAt(), ExpiresAt: token.ExpiresAt, Stale: token.Outcome == cache.Stale,
	}, now)
}

// recordFetch records the result of a fetch. This covers the results that recordRequest never sees:
// background refreshes, and fetches for a role's source identities.
func (u uses) recordFetch(p *plan.Plan, namespace string, attempt cache.Attempt, token *cache.Token, err error) {
	now := time.Now()
	if err != nil {
		failure := refusal.From(err)
		if isCredentialsFailure(err) && !attempt.Forced {
			u.Touch(namespace, sourceOf(p), now).RecordFailure(audienceOf(p), failure.Reason, failure.Message, now)
		}
		return
	}
	u.Touch(namespace, sourceOf(p), now).RecordSuccess(usage.Token{Audience: audienceOf(p), FetchedAt: now, ExpiresAt: token.ExpiresAt}, now)
	for link := p.AWS(); link != nil && link.Parent != nil; link = link.Parent {
		u.Touch(namespace, link.Parent.Source, now).RecordSuccess(usage.Token{}, now)
	}
}

// isCredentialsFailure reports whether an error of the cache says anything about the credential.
func isCredentialsFailure(err error) bool {
	reason := refusal.From(err).Reason
	return reason != brokerv1.ReasonRateLimited && reason != brokerv1.ReasonShuttingDown && !errors.Is(err, cache.ErrSuperseded)
}

func sourceOf(p *plan.Plan) string {
	if p.Azure() != nil {
		return p.Azure().Source
	}
	return p.AWS().Source
}

// audienceOf omits the credential's own Entra tenant. Otherwise a failure would stay on record
// after a wrong tenant ID was corrected.
func audienceOf(p *plan.Plan) (audience usage.Audience) {
	if p.Azure() == nil {
		return audience
	}
	if slices.Contains(p.AdditionalTenants, p.Azure().TenantID) {
		audience.Tenant = p.Azure().TenantID
	}
	audience.Scope = p.Azure().Scope
	return audience
}
