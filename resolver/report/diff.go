package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/object"
)

// Diff is what changes from one version of the objects to the next.
//
// It compares each object field by field, and a field's class says whether its change can give
// anybody more. That needs no other object, so a gain is found even if the grant, the credential or
// the labels that complete it are kept elsewhere. The resolver then adds who is known to be affected.
type Diff struct {
	// Gains may give somebody more. Losses cannot.
	Gains, Losses []*Change
}

// Change is the change to one object.
type Change struct {
	Object object.Key
	// Identity is what a credential is now, or was if it is no longer in effect.
	Identity Identity
	// Starts and Ends say that the object comes into effect, or ceases to be in effect.
	Starts, Ends bool
	// Fields is empty if only the objects around it changed.
	Fields []FieldChange
	// Gained and Lost are the rows of the two reports that it affects.
	Gained, Lost []Access
	// SharedWith has some of the others who hold a cloud identity that it gives to a namespace.
	SharedWith []Holder
}

// FieldChange is the change to one field, or to one of the facts that no manifest has.
type FieldChange struct {
	Field string `json:"field"`
	// Removed and Added are empty if the values may be secret.
	Removed []string `json:"removed,omitempty"`
	Added   []string `json:"added,omitempty"`
	Widens  bool     `json:"widens"`
}

type comparison struct {
	before, after *Report
	changes       map[object.Key]*Change
}

// Compare returns the changes from before to after, and sets Existing on each finding of after that
// before has too. It stops when ctx ends.
func Compare(ctx context.Context, before, after *Report) (*Diff, error) {
	c := comparison{before, after, map[object.Key]*Change{}}
	keys := map[object.Key]bool{}
	for _, o := range slices.Concat(slices.Collect(maps.Values(before.input.declared)), slices.Collect(maps.Values(after.input.declared))) {
		keys[o.Key] = true
		if source, ok := o.Source(); ok {
			keys[source] = true
		}
	}
	for key := range keys {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		c.compareObject(key)
	}
	c.assignRows()
	c.findSharing()
	after.markExisting(before)

	diff := &Diff{}
	for _, change := range slices.SortedFunc(maps.Values(c.changes), compareChanges) {
		if len(change.Gained) > 0 || change.widens() {
			diff.Gains = append(diff.Gains, change)
		} else {
			diff.Losses = append(diff.Losses, change)
		}
	}
	return diff, nil
}

func compareChanges(a, b *Change) int {
	return cmp.Or(cmp.Compare(a.Object.Kind, b.Object.Kind), cmp.Compare(a.Object.Namespace, b.Object.Namespace), cmp.Compare(a.Object.Name, b.Object.Name))
}

func (c *comparison) compareObject(key object.Key) {
	before, after := c.before.factsOf(key), c.after.factsOf(key)
	starts, ends := before[FactInEffect] == nil && after[FactInEffect] != nil, before[FactInEffect] != nil && after[FactInEffect] == nil
	if ends { // Its other fields end with it.
		maps.DeleteFunc(before, func(field string, _ []string) bool {
			return field != FactInEffect && (classes[field] != narrows || !strings.HasPrefix(field, "("))
		})
	}
	if after[FactInEffect] == nil && cmp.Or(c.after.input.declared[key], c.before.input.declared[key]) != nil { // Such a role is handed to nobody.
		delete(before, FactJumpRole)
		delete(after, FactJumpRole)
	}
	if c.isClosed(key.Namespace) {
		for _, fact := range []string{FactHidesGlobal, FactStopsIdentity} {
			delete(before, fact)
			delete(after, fact)
		}
	}
	if c.before.verdicts[key.String()].IsSource && c.after.verdicts[key.String()].IsSource {
		// A hub must list each tenant. That is part of adding or removing the Namespace, which has its own entry.
		before[allowedPath] = withoutOwnNamespaces(before[allowedPath], after[allowedPath], c.before, c.after)
		after[allowedPath] = withoutOwnNamespaces(after[allowedPath], before[allowedPath], c.after, c.before)
	}
	if fields := compareFacts(before, after); len(fields) > 0 {
		change := c.changeOf(key)
		change.Fields, change.Starts, change.Ends = fields, starts, ends
	}
}

// isClosed reports whether a namespace is known to be deleted or disabled in the new version. A
// Namespace that no manifest declared may be kept elsewhere.
func (c *comparison) isClosed(namespace string) bool {
	key := namespaceKey(namespace)
	if now := c.after.input.declared[key]; now != nil {
		return now.Disabled
	}
	old := c.before.input.declared[key]
	return old != nil && old.Manifest != nil
}

// withoutOwnNamespaces drops each name that is not among others, if only one version has that namespace.
func withoutOwnNamespaces(names, others []string, has, lacks *Report) []string {
	own := slices.DeleteFunc(notIn(names, others), func(name string) bool {
		o := has.input.declared[namespaceKey(name)]
		return o == nil || lacks.input.declared[o.Key] != nil
	})
	return notIn(names, own)
}

func namespaceKey(name string) object.Key { return object.Key{Kind: object.KindNamespace, Name: name} }

func (c *comparison) changeOf(key object.Key) *Change {
	if c.changes[key] == nil {
		change := &Change{Object: key}
		for _, rp := range []*Report{c.before, c.after} {
			if v, ok := rp.verdicts[key.String()]; ok && v.Refusal == nil {
				change.Identity = rp.identityOf(v)
			}
		}
		c.changes[key] = change
	}
	return c.changes[key]
}

// assignRows lists each row that differs under the first change that explains it. A row that both
// versions have is listed if its credential now gives more.
func (c *comparison) assignRows() {
	had, has := c.before.indexAccess(), c.after.indexAccess()
	for _, row := range c.after.Access {
		if !had.includes(row) {
			change := c.causeOf(c.after, row, (*Change).widens)
			change.Gained = append(change.Gained, row)
		} else if change := c.firstChange(row.causes, (*Change).widensCredential); change != nil {
			change.Gained = append(change.Gained, row)
		}
	}
	for _, row := range c.before.Access {
		if !has.includes(row) {
			change := c.causeOf(c.before, row, func(*Change) bool { return true })
			change.Lost = append(change.Lost, row)
		}
	}
}

// causeOf returns the change that explains a row of rp. If there is none, as when one of two roles
// with the same ARN is removed, it adds a change to the row's own credential.
func (c *comparison) causeOf(rp *Report, row Access, explains func(*Change) bool) *Change {
	causes := append(slices.Clone(row.causes), namespaceKey(row.Namespace))
	if row.Source == rp.input.globalSecret.String() {
		causes = append(causes, object.Key{Kind: object.KindSecret, Namespace: row.Namespace, Name: object.NamespaceSecretName})
	}
	if change := c.firstChange(causes, explains); change != nil {
		return change
	}
	return c.changeOf(causes[0])
}

func (c *comparison) firstChange(keys []object.Key, wanted func(*Change) bool) *Change {
	for _, key := range keys {
		if change := c.changes[key]; change != nil && wanted(change) {
			return change
		}
	}
	return nil
}

func (c *Change) widens() bool {
	return slices.ContainsFunc(c.Fields, func(f FieldChange) bool { return f.Widens })
}

// widensCredential reports whether those who had a credential before now get more from it.
func (c *Change) widensCredential() bool {
	return c.Object.Kind != v1alpha1.KindCallerGrant && slices.ContainsFunc(c.Fields, func(f FieldChange) bool {
		return f.Widens && f.Field != allowedPath && f.Field != FactJumpRole
	})
}
