package resolver

import (
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
)

// maxScannedGrants is how many selectors are cheaper to try than to look up by label.
const maxScannedGrants = 8

// findGrants appends to found the wanted grants that name caller and cover the
// request's namespace. A grant with both a list and a selector may appear twice.
func (rs *resolution) findGrants(found []*object.Object, caller string, wanted func(*object.Grant) bool) ([]*object.Object, error) {
	for pattern := range object.CallerPatterns(caller, rs.req.namespace) {
		if !rs.access.acceptsPattern(pattern) {
			continue
		}
		listing, err := rs.view.Find(rs.ctx, object.GrantsListing(pattern, rs.req.namespace))
		if err != nil {
			return nil, err
		}
		for _, o := range listing {
			if wanted(o.Grant) {
				found = append(found, o)
			}
		}

		candidates, err := rs.findSelectorGrants(pattern)
		if err != nil {
			return nil, err
		}
		for _, o := range candidates {
			if !wanted(o.Grant) {
				continue
			}
			if o.Grant.Namespaces.NeedsLabels() {
				if err := rs.readLabels(); err != nil {
					return nil, err
				}
			}
			if o.Grant.Namespaces.Has(rs.req.namespace, rs.namespace) {
				found = append(found, o)
			}
		}
	}
	return found, nil
}

// findSelectorGrants returns a pattern's grants that have all or a selector, and that may cover the
// namespace. Its cost is proportional to the number of such grants or of the namespace's labels,
// whichever is smaller.
func (rs *resolution) findSelectorGrants(pattern string) ([]*object.Object, error) {
	all, err := rs.view.Find(rs.ctx, object.GrantsSelecting(pattern))
	if err != nil || len(all) <= maxScannedGrants {
		return all, err
	}
	if err := rs.readLabels(); err != nil {
		return nil, err
	}
	if rs.namespace != nil && len(rs.namespace.Labels) >= len(all) {
		return all, nil
	}
	candidates, err := rs.view.Find(rs.ctx, object.GrantsWithAnyLabels(pattern))
	if err != nil || rs.namespace == nil {
		return candidates, err
	}
	candidates = slices.Clip(candidates) // The View shares it.
	for _, label := range rs.namespace.Labels {
		more, err := rs.view.Find(rs.ctx, object.GrantsWithLabel(pattern, label))
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, more...)
	}
	return candidates, nil
}

// readLabels sets rs.namespace, unless the namespace does not exist or is not watched. Neither case
// is an error, because a caller without a grant must not learn of it.
func (rs *resolution) readLabels() error { return unlessNotWatched(rs.readNamespace()) }

func unlessNotWatched(err error) error {
	if err != nil && refusal.From(err).Reason == brokerv1.ReasonNamespaceNotFound {
		return nil
	}
	return err
}
