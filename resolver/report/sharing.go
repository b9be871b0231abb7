package report

import (
	"slices"
	"strings"
)

// maxSharedWith keeps a diff in proportion to its input when every tenant has the same identity.
const maxSharedWith = 10

// Holder is a namespace that can use a cloud identity, whether or not a grant allows it.
type Holder struct {
	// Principal is the client ID or the role's ARN.
	Principal string `json:"principal"`
	Namespace string `json:"namespace"`
	Source    string `json:"source"`
}

// holders returns the holders of each principal. It leaves out sources, which admit every tenant
// behind them.
func (rp *Report) holders() map[string][]Holder {
	all := map[string][]Holder{}
	for _, t := range rp.tenants {
		for _, o := range t.Credentials {
			v := rp.verdicts[o.Name]
			if principal := rp.identityOf(v).Principal(); principal != "" && !v.IsSource {
				all[principal] = append(all[principal], Holder{principal, t.Namespace.Key.Name, o.Name})
			}
		}
	}
	return all
}

// findSharing names the other tenants wherever a namespace comes to hold an identity of theirs.
func (c *comparison) findSharing() {
	before := c.before.holders()
	for principal, now := range c.after.holders() {
		held := map[string]bool{}
		for _, h := range before[principal] {
			held[h.Namespace] = true
		}
		newcomers := map[*Change][]Holder{}
		for _, h := range now {
			if !held[h.Namespace] {
				change := c.firstChange(append(keysOf(c.after.verdicts[h.Source].Parts), namespaceKey(h.Namespace)), (*Change).widens)
				newcomers[change] = append(newcomers[change], h)
			}
		}
		others := before[principal]
		if len(others) == 0 {
			others = now
		}
		for change, holders := range newcomers {
			if change != nil {
				change.addSharing(holders, others, len(held) == 1)
			}
		}
	}
	for _, change := range c.changes {
		slices.SortStableFunc(change.SharedWith, func(a, b Holder) int { return strings.Compare(a.Principal, b.Principal) })
	}
}

// addSharing leaves out the other users of the same object, unless it was a single tenant's.
func (change *Change) addSharing(newcomers, others []Holder, wasPrivate bool) {
	isNewcomer := map[string]bool{}
	for _, h := range newcomers {
		isNewcomer[h.Namespace] = true
	}
	for _, h := range others[:min(len(others), maxSharedWith)] {
		if !isNewcomer[h.Namespace] && (wasPrivate || h.Source != newcomers[0].Source) {
			change.SharedWith = append(change.SharedWith, h)
		}
	}
}
