package resolver

import (
	"context"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
)

// GrantsOf returns the names of the valid grants that name caller, sorted.
func (r *Resolver) GrantsOf(ctx context.Context, caller string) (names []string, _ error) {
	view, err := r.reader.View(ctx, false)
	if err != nil {
		return nil, err
	}
	for _, pattern := range slices.Compact(slices.Sorted(object.AllCallerPatterns(caller))) {
		grants, err := view.Find(ctx, object.GrantsNaming(pattern))
		if err != nil {
			return nil, err
		}
		for _, o := range grants {
			if r.accepts(o.Grant) && r.access.acceptsPattern(pattern) {
				names = append(names, o.Key.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// LimitName returns the name under which caller's limits are counted. A tenant can make any number of
// ServiceAccounts, so those that only a wildcard names share that wildcard's.
func (r *Resolver) LimitName(ctx context.Context, caller string) string {
	view, err := r.reader.View(ctx, false)
	if err != nil { // A connection keeps this answer, so it must not be the more generous one.
		return object.WildcardOf(caller)
	}
	name := caller
	for pattern := range object.AllCallerPatterns(caller) {
		switch grants, _ := view.Find(ctx, object.GrantsNaming(pattern)); {
		case len(grants) == 0:
		case object.IsWildcard(pattern):
			name = object.WildcardOf(caller)
		default:
			return caller
		}
	}
	return name
}

// CheckCaller returns nil if a grant lets caller, a ServiceAccount in namespace, come r's way. It
// only looks up indexes, so it is cheap enough to run before the caller's token is verified.
func (r *Resolver) CheckCaller(ctx context.Context, caller, namespace string) error {
	if !object.IsNamespaceName(namespace) || !isCallerName(caller) {
		return refusal.New(brokerv1.ReasonCallerNotGranted, "", "no CallerGrant can name %.100q in namespace %.64q", caller, namespace)
	}
	view, err := r.reader.View(ctx, false)
	if err != nil {
		return err
	}
	rule := r.access.rule()
	rs := resolution{Resolver: r, ctx: ctx, view: view, req: &Request{namespace: namespace}}
	// An endpoint gives tokens and nothing else.
	letsIn := func(g *object.Grant) bool {
		return r.accepts(g) && (rule.endpoint == "" || !g.IsExplainOnly() && !g.IsLoginsOnly())
	}
	if rule.callerGrants != nil && len(rs.find(rule.callerGrants(caller))) > 0 || len(rs.findGrants(caller, letsIn)) > 0 {
		return rs.failure
	}
	return rs.orFailure(refusal.New(brokerv1.ReasonCallerNotGranted, "", "no CallerGrant lets %s use %s: add one that names it and has %s", caller, rule.title, rule.fields))
}

func isCallerName(s string) bool {
	return len(s) <= maxObjectName && object.IsPrintable(s) && !strings.Contains(s, object.NamespaceSegment)
}
