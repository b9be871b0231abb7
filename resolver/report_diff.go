package resolver

import (
	"context"
	"slices"

	"github.com/credbroker/credbroker/resolver/object"
)

// Diff returns the access that r gives and old does not, and the reverse. An identity that changes
// is in both lists. Where a namespace or a credential is not among the objects, Diff compares the
// rules of grants and identities, so it may report a gain that no caller can use yet.
func (r *Resolver) Diff(ctx context.Context, old *Resolver) (gains, losses []AccessRow, err error) {
	before, err := old.takeDiffSide(ctx)
	if err != nil {
		return nil, nil, err
	}
	after, err := r.takeDiffSide(ctx)
	if err != nil {
		return nil, nil, err
	}
	// When a listed namespace is added to the input, its own rows replace its rule. That is no loss.
	isNowInInput := func(a AccessRow) bool { return a.Rule == listedRule && after.byName[a.Namespace] != nil }
	return after.notIn(before), slices.DeleteFunc(before.notIn(after), isNowInInput), nil
}

// diffSide is the old or the new version of the input, in the form that Diff compares.
type diffSide struct {
	*inventory
	access []AccessRow // sorted
	rules  ruleSet
	// potential is the access that the input's namespaces would have if the grant or the credential
	// that they lack existed outside the input, such as in another repository.
	potential map[AccessRow]potentialRow
}

type potentialRow struct {
	// needsOutsideObject is false if the input alone gives this access. Such a row is never
	// reported. It is kept so that removing a grant or a Secret does not look like a gain.
	needsOutsideObject bool
}

const (
	outsideCredentialRule = "through a Secret or an identity that is not in the input"
	outsideGrantRule      = "through a grant that is not in the input"
)

func (r *Resolver) takeDiffSide(ctx context.Context) (*diffSide, error) {
	inv, err := r.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	side := &diffSide{inventory: inv, rules: inv.listRules(), potential: map[AccessRow]potentialRow{}}
	for _, t := range inv.namespaces {
		search := inv.searchAccess(t)
		side.access = append(side.access, search.found...)
		if !t.disabled {
			side.addPermissions(search)
			side.addCredentials(search)
		}
	}
	return side, nil
}

// addPermissions adds what each caller's grants allow in a namespace.
func (side *diffSide) addPermissions(search *accessSearch) {
	t := search.tenant
	for who, grants := range search.callers {
		who.Rule = outsideCredentialRule
		for _, g := range grants {
			for _, p := range side.resolution.permissionsOf(who, g) {
				side.potential[p.AccessRow] = potentialRow{needsOutsideObject: side.credentialIsMissing(t, p.credential)}
			}
			for _, identity := range t.sharedIdentities {
				if who.Via != viaSTSEndpoint && listsOrAll(g.AllowIdentities, identity.Key.Name) {
					side.addSharedIdentity(search, who, g, identity)
				}
			}
		}
	}
}

// addSharedIdentity adds an identity that any Secret of the namespace could name.
func (side *diffSide) addSharedIdentity(search *accessSearch, who AccessRow, g *object.Grant, identity *object.Object) {
	for _, resource := range azureResources(g) {
		who.Source, who.Scope = identity.Name, side.resolution.scopeOf(resource)
		isShown := slices.ContainsFunc(search.found, func(a AccessRow) bool {
			return a.Caller == who.Caller && a.Via == who.Via && a.Source == who.Source && a.Scope == who.Scope
		})
		for _, offer := range side.offers(identity) {
			who.Identity = offer.Identity
			side.potential[who] = potentialRow{needsOutsideObject: !isShown}
		}
	}
}

// addCredentials adds a namespace's Secrets and the identities that admit the namespace, whether or
// not a grant allows them.
func (side *diffSide) addCredentials(search *accessSearch) {
	t, shown := search.tenant, map[string]bool{}
	for _, a := range search.found {
		shown[a.Source] = true
	}
	for _, o := range slices.Concat(t.secrets, t.identities, t.sharedIdentities) {
		if set, _ := admitted(o); set != nil && set.IsAll() {
			continue // The identity's rule already shows any change.
		}
		for _, row := range side.offers(o) {
			row.Namespace, row.Rule = t.name, outsideGrantRule
			side.potential[row] = potentialRow{needsOutsideObject: !shown[o.Name]}
		}
	}
}

// credentialIsMissing reports whether the input lacks the credential that a permission allows. The
// zero key means any AWS identity that t can use and that is not a source.
func (inv *inventory) credentialIsMissing(t *tenant, credential object.Key) bool {
	if credential == (object.Key{}) {
		return !slices.ContainsFunc(t.identities, func(o *object.Object) bool { return inv.resolution.checkSourceGranted(o) == nil })
	}
	o, _ := inv.resolution.view.Get(inv.resolution.ctx, credential) // What cannot be read is not in the input.
	return o == nil
}

// notIn returns the access that side gives and other does not: the namespaces' rows, and then the rules.
func (side *diffSide) notIn(other *diffSide) []AccessRow {
	rows := without(side.access, other.access)
	for row, p := range side.potential {
		if _, inOther := other.potential[row]; p.needsOutsideObject && !inOther {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, compareAccess)
	return append(rows, side.rules.notIn(other.rules)...)
}

// without returns the rows of a that are not in b. Both are sorted.
func without(a, b []AccessRow) []AccessRow {
	rest := []AccessRow{}
	for _, row := range a {
		for len(b) > 0 && compareAccess(b[0], row) < 0 {
			b = b[1:]
		}
		if len(b) == 0 || b[0] != row {
			rest = append(rest, row)
		}
	}
	return rest
}
