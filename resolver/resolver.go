// Package resolver decides which cloud identity a request may use.
//
// A decision is a pure function of the caller, the request and a Reader's objects:
// it calls no cloud and remembers nothing. A broader credential is tried only if the
// narrower one is confirmed to be missing. Anything invalid, unreadable or unknown
// is a refusal.
package resolver

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Resolver applies a Config to a Reader's objects. It is safe for concurrent use.
type Resolver struct {
	reader    Reader
	config    Config
	access    Access
	forStatus bool

	// These are computed once from reader and config.
	ownerKinds      []schema.GroupKind
	globalSecret    object.Key
	armScope        string
	armResources    []string
	tenantAudiences []string         // of tenants' tokens, for Azure
	ownFederation   *plan.Federation // the broker's own token, for Azure
}

// New returns a Resolver, or an error that names what is wrong with config.
func New(reader Reader, config Config) (*Resolver, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	return &Resolver{
		reader: reader, config: config, ownerKinds: reader.Kinds().Owners(), globalSecret: config.globalSecret(),
		armScope: config.AzureCloud.armScope(), armResources: config.AzureCloud.armResources(),
		tenantAudiences: []string{cmp.Or(config.AzureFederationAudience, config.AzureCloud.federationAudience)},
		ownFederation:   &plan.Federation{Audiences: []string{config.AzureCloud.federationAudience}, Lifetime: assertionLifetime},
	}, nil
}

// Reader returns the Reader that r decides from.
func (r *Resolver) Reader() Reader { return r.reader }

// Config returns r's Config, with its defaults filled in.
func (r *Resolver) Config() Config { return r.config }

// Resolve returns the plan for caller's request, or a refusal.
func (r *Resolver) Resolve(ctx context.Context, caller string, req *Request) (*plan.Plan, error) {
	view, err := r.reader.View(ctx, req.consistent)
	if err != nil {
		return nil, err
	}
	rs := resolution{Resolver: r, ctx: ctx, view: view, req: req}
	return rs.resolve(caller, false)
}

// Explanation is a decision, with the steps that led to it.
type Explanation struct {
	Steps []*brokerv1.Step
	// Exactly one of Plan and Refusal is set.
	Plan    *plan.Plan
	Refusal *refusal.Error
	// Authorized is false if the caller itself was refused, before any credential was looked at.
	Authorized bool
}

// Explain is Resolve, with the steps that it took. With asCaller it decides for that caller and
// from all of its grants, if caller's own grant allows. An error means that no check was made.
func (r *Resolver) Explain(ctx context.Context, caller, asCaller string, req *Request) (*Explanation, error) {
	if len(asCaller) > maxObjectName || !object.IsPrintable(asCaller) {
		return nil, invalid("as_caller", "is %.100q, not a caller's name", asCaller)
	}
	view, err := r.reader.View(ctx, req.consistent)
	if err != nil {
		return nil, err
	}
	rs := resolution{Resolver: r, ctx: ctx, view: view, req: req, tracing: true}
	var e Explanation
	if asCaller == "" {
		e.Plan, err = rs.resolve(caller, true)
		e.Authorized = len(rs.grants) > 0
	} else if err = rs.orFailure(rs.authorizeExplainingOthers(caller)); err == nil {
		rs.Resolver, rs.forOther, e.Authorized = r.unrestricted(), true, true
		e.Plan, err = rs.resolve(asCaller, false)
	}
	if rs.failure != nil {
		rs.check = rs.failedCheck
	}
	if e.Steps = rs.steps; err != nil {
		e.Refusal = refusal.From(err)
		e.Steps = append(e.Steps, &brokerv1.Step{Check: rs.check, Object: e.Refusal.Object, Outcome: brokerv1.Outcome_OUTCOME_FAILED, Detail: e.Refusal.Message})
	}
	return &e, nil
}

// NamespaceLife returns the Life of a Namespace, or 0 if it is missing or not watched. For one that
// is disabled, it also returns a refusal.
func (r *Resolver) NamespaceLife(ctx context.Context, name string) (uint64, error) {
	view, err := r.reader.View(ctx, false)
	if err != nil {
		return 0, err
	}
	o, err := view.Get(ctx, namespaceKey(name))
	switch {
	case o == nil:
		return 0, unlessNotWatched(err)
	case o.Disabled:
		return o.Life, checkUsable(o)
	}
	return o.Life, nil
}

// Watch resolves requests, and signals when the last answer may have changed.
type Watch struct {
	*catalog.Watch
	resolver *Resolver
}

// Watch returns a Watch for one goroutine, which must Close it.
func (r *Resolver) Watch() *Watch { return &Watch{r.reader.Watchers().New(), r} }

// Resolve is Resolver.Resolve, and watches the objects that it reads.
func (w *Watch) Resolve(ctx context.Context, caller string, req *Request) (*plan.Plan, error) {
	view, err := w.resolver.reader.View(ctx, req.consistent)
	if err != nil {
		return nil, err
	}
	rs := resolution{Resolver: w.resolver, ctx: ctx, view: w.Track(view), req: req}
	return rs.resolve(caller, false)
}
