package resolver

import (
	"slices"

	"github.com/credbroker/credbroker/resolver/object"
)

// maxScannedGrants is how many selectors are cheaper to try than to look up by label.
const maxScannedGrants = 8

// findGrants returns the wanted grants that name caller and cover the request's namespace, or none
// if a read fails. A grant with both a list and a selector may appear twice.
func (rs *resolution) findGrants(caller string, wanted func(*object.Grant) bool) (found []*object.Object) {
	for pattern := range object.CallerPatterns(caller, rs.req.namespace) {
		if !rs.access.acceptsPattern(pattern) {
			continue
		}
		for _, o := range rs.find(object.GrantsListing(pattern, rs.req.namespace)) {
			if wanted(o.Grant) {
				found = append(found, o)
			}
		}
		for _, o := range rs.findSelectorGrants(pattern) {
			if !wanted(o.Grant) {
				continue
			}
			if o.Grant.Namespaces.NeedsLabels() {
				rs.readLabels()
			}
			if o.Grant.Namespaces.Has(rs.req.namespace, rs.namespace) {
				found = append(found, o)
			}
		}
	}
	if rs.failure != nil {
		return nil
	}
	return found
}

// findSelectorGrants returns a pattern's grants that have all or a selector, and that may cover the
// namespace. Its cost is proportional to the number of such grants or of the namespace's labels,
// whichever is smaller.
func (rs *resolution) findSelectorGrants(pattern string) []*object.Object {
	all := rs.find(object.GrantsSelecting(pattern))
	if len(all) <= maxScannedGrants {
		return all
	}
	var labels object.Labels
	if rs.readLabels(); rs.namespace != nil {
		labels = rs.namespace.Labels
	}
	if len(labels) >= len(all) {
		return all
	}
	candidates := slices.Clip(rs.find(object.GrantsWithAnyLabels(pattern))) // The View shares it.
	for _, label := range labels {
		candidates = append(candidates, rs.find(object.GrantsWithLabel(pattern, label))...)
	}
	return candidates
}
