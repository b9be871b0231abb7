package status

import (
	"errors"
	"slices"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// Request is a request that was allowed.
type Request struct {
	Namespace, Caller string
	// IsProbe says that the caller gets no token, and so is not listed.
	IsProbe bool
	Plan    *plan.Plan
}

// Record notes the token or the error that the cache gave a request. Only requests are recorded, and
// each only for its own namespace, so that a shared credential tells nothing of other namespaces.
func (t *Table) Record(r Request, token cache.Result, err error) {
	failure := token.RefreshError
	if err != nil {
		failure = refusal.From(err)
		if failure.Reason == brokerv1.ReasonRateLimited || failure.Reason == brokerv1.ReasonShuttingDown || errors.Is(err, cache.ErrSuperseded) {
			return // These say nothing about the credential.
		}
	}
	now := time.Now()
	touch := func(link plan.Credential) *use {
		c := link.Base()
		return t.touch(r.Namespace, subject{c.Source, c.SourceLife, r.Plan.NamespaceLife}, c.Revision, now)
	}
	leaf := touch(r.Plan)
	if !r.IsProbe {
		leaf.recordCaller(r.Caller, now)
	}
	if err == nil && leaf.recordToken(audienceOf(r.Plan), token.FetchedAt(), token.ExpiresAt, now) {
		// A new session shows that the links before it worked, when it was fetched.
		for link := r.Plan.Underlying().AssumedWith(); link != nil; link = link.AssumedWith() {
			touch(link).recordToken(asSource, token.FetchedAt(), time.Time{}, now)
		}
	}
	if failure == nil {
		return
	}
	leaf.recordFailure(audienceOf(r.Plan), failure, now)
	for link := r.Plan.Underlying().AssumedWith(); isInChain(link, failure.Object); link = link.AssumedWith() {
		touch(link).recordFailure(audience{}, failure, now)
	}
}

func isInChain(link plan.Credential, source string) bool {
	return link != nil && (link.Base().Source == source || isInChain(link.AssumedWith(), source))
}

// audience tells apart the tokens of one credential, since a cloud can refuse only some.
type audience struct {
	scope, tenant, narrowedBy string
	login                     plan.LoginName
}

// asSource is the audience of no failure, so only a newer token ends one.
var asSource = audience{scope: "source"}

func audienceOf(p *plan.Plan) (a audience) {
	a.narrowedBy = p.NarrowedBy
	if login := p.Login(); login != nil {
		a.login = login.Target.LoginName
	}
	if azure, ok := p.Underlying().(*plan.Azure); ok {
		a.scope = azure.Scope
		if slices.Contains(p.AdditionalTenants, azure.TenantID) {
			a.tenant = azure.TenantID
		}
	}
	return a
}
