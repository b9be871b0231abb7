package inventory

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/object"
)

// Position is a credential's place in a list. The zero value comes before all.
type Position struct {
	// Namespace is the only namespace that can use the credential, or empty if the credential is shared.
	Namespace string
	// Source is as in brokerv1.Identity.
	Source string
}

// Credential is what is known of a Secret or an identity without a cloud. It holds nothing secret.
// A kind or a namespace that cannot be read is one Credential, with the reason NOT_SYNCED.
type Credential struct {
	Position
	Method brokerv1.Method
	// Life is its object's. NamespaceLife is zero for a shared credential. Revision is as in a plan.
	Life, NamespaceLife, Revision uint64
	// ExpiresAt is the earlier of its certificate's expiry, once that has been opened, and its
	// annotation's. It is zero if it has neither.
	ExpiresAt     time.Time
	IsCertificate bool
	// Refusal is nil if it is valid. Fault is set if that is due to another link of its chain.
	Refusal *refusal.Error
	Fault   string
	// Probe is a target for which the caller would get it, or nil.
	Probe *brokerv1.Target

	inventory *Inventory
	object    *object.Object // nil if it cannot be read
}

// ShowsUseBy reports whether the inventory includes a namespace's use of the credential.
func (c Credential) ShowsUseBy(namespace string) bool {
	return c.object != nil && c.inventory.isGranted(c.object, namespace)
}

func (inv *Inventory) isGranted(credential *object.Object, namespace string) bool {
	return inv.Allows(inv.grantsIn(namespace), namespace, credential)
}

// Credentials yields the credentials after cursor, sorted by Namespace and then by Source. Each is
// validated only when it is reached.
func (inv *Inventory) Credentials(cursor Position) iter.Seq[Credential] {
	return func(yield func(Credential) bool) {
		// yieldGroup yields a Credential for each object or, with an error, one for the whole group.
		yieldGroup := func(group Credential, objects []*object.Object, err error) bool {
			after := ""
			if group.Namespace == cursor.Namespace {
				after = cursor.Source
			}
			if err != nil {
				group.Refusal = refusal.From(err)
				return group.Source <= after || yield(group)
			}
			first := sort.Search(len(objects), func(i int) bool { return objects[i].Name > after })
			for o := range inv.each(objects[first:]) {
				c := group
				c.Source, c.inventory, c.object = o.Name, inv, o
				if inv.describe(&c) && !yield(c) {
					return false
				}
			}
			return true
		}
		for _, kind := range sharedKinds {
			if cursor.Namespace != "" {
				break
			}
			if objects, err := inv.listShared(kind); !yieldGroup(Credential{Position: Position{Source: kind}}, objects, err) {
				return
			}
		}
		first, _ := inv.position(cursor.Namespace)
		for namespace := range inv.each(inv.candidates[first:]) {
			if !inv.covers(namespace.Key.Name) {
				continue
			}
			objects, err := inv.CredentialsIn(namespace.Key.Name)
			slices.SortFunc(objects, func(a, b *object.Object) int { return strings.Compare(a.Name, b.Name) })
			if !yieldGroup(Credential{Position: Position{namespace.Key.Name, namespace.Name}, NamespaceLife: namespace.Life}, objects, err) {
				return
			}
		}
	}
}

var sharedKinds = slices.Sorted(slices.Values(append([]string{v1alpha1.KindAzureSharedIdentity, object.KindSecret}, object.ClusterIdentityKinds...)))

func (inv *Inventory) listShared(kind string) ([]*object.Object, error) {
	if kind != object.KindSecret {
		return inv.view.List(inv.ctx, kind)
	}
	global, err := inv.view.Get(inv.ctx, inv.resolver.GlobalSecret())
	if global == nil || !inv.resolver.IsAzureCredential(global) {
		return nil, err
	}
	return []*object.Object{global}, nil
}

// describe fills in c, and reports whether the inventory shows it.
func (inv *Inventory) describe(c *Credential) bool {
	o := c.object
	if c.Namespace == "" && !inv.showsShared(o) || c.Namespace != "" && !inv.isGranted(o, c.Namespace) {
		return false
	}
	v := inv.Validate(o, cmp.Or(c.Namespace, inv.only))
	if v.Azure != nil && v.Azure.IsReference() && !inv.showsReference(o, v) {
		return false
	}
	perNamespace := func(part *object.Object) bool { return part.Identity != nil && part.Identity.PerNamespace }
	if v.Refusal == nil && c.Namespace+inv.only == "" && slices.ContainsFunc(v.Parts, perNamespace) {
		v = inv.validateForEach(o, v)
	}
	c.Method, c.Life, c.Revision = v.Method, o.Life, v.Revision
	c.ExpiresAt, c.IsCertificate, c.Refusal = v.Expiry.At, v.Expiry.IsCertificate, v.Refusal
	if v.Refusal != nil {
		c.Fault = inv.findFault(o, v)
	} else if inv.caller != "" {
		c.Probe = inv.findProbe(o)
	}
	return true
}

// showsReference reports whether to list a Secret that stands for a shared identity. That identity
// is the credential, so the Secret appears only for a mistake. Only a caller that may use the identity
// learns that it is missing, or does not admit the namespace.
func (inv *Inventory) showsReference(secret *object.Object, v resolver.Verdict) bool {
	if v.Refusal == nil || v.Refusal.Object != secret.Name {
		return v.Refusal != nil
	}
	identity := &object.Object{Key: object.Key{Kind: v1alpha1.KindAzureSharedIdentity, Name: v.Azure.SharedIdentity}}
	if same, _ := inv.view.Find(inv.ctx, object.IdentitiesWithClientID(v.Azure.ClientID)); v.Azure.ByClientID && len(same) > 0 {
		identity = same[0]
	}
	return inv.isGranted(identity, secret.Key.Namespace)
}

// users yields the covered namespaces in which the caller could resolve to a credential.
func (inv *Inventory) users(o *object.Object) iter.Seq[*object.Object] {
	return func(yield func(*object.Object) bool) {
		sets := inv.Admissions(o)
		for _, reach := range inv.reaches(o) {
			for namespace := range inv.index().Common(append(sets, reach)...) {
				if inv.ctx.Err() != nil || inv.isGranted(o, namespace.Key.Name) && !yield(namespace) {
					return
				}
			}
		}
	}
}

// reaches returns sets that together have every namespace in which the caller's grants allow o.
func (inv *Inventory) reaches(o *object.Object) (sets []*object.Namespaces) {
	if inv.caller == "" || inv.only != "" || len(inv.named) > maxTriedGrants {
		return append(sets, object.AllNamespaces())
	}
	for i, grant := range inv.named {
		if inv.Allows(inv.named[i:i+1], "", o) {
			sets = append(sets, &grant.Grant.Namespaces)
		}
	}
	return append(sets, object.ListedNamespaces(inv.ownNamespaces()...))
}

// Shows reports whether the inventory includes the shared credential of a name.
func (inv *Inventory) Shows(source string) bool {
	shown, known := inv.shown[source]
	if !known {
		kind, name, _ := strings.Cut(source, "/")
		key := object.Key{Kind: kind, Name: name}
		if global := inv.resolver.GlobalSecret(); source == global.String() {
			key = global
		}
		o, _ := inv.view.Get(inv.ctx, key) // What cannot be read is not shown.
		shown = o != nil && inv.showsShared(o)
		inv.shown[source] = shown
	}
	return shown
}

// showsShared also shows a credential that admits no namespace, to a grant for all namespaces.
func (inv *Inventory) showsShared(o *object.Object) bool {
	if inv.caller == "" {
		return true
	}
	for range inv.users(o) {
		return true
	}
	return slices.ContainsFunc(inv.named, func(grant *object.Object) bool {
		return grant.Grant.Namespaces.IsAll() && inv.Allows([]*object.Object{grant}, "", o)
	})
}

// validateForEach returns the verdict for the first namespace whose name does not fit o's session.
func (inv *Inventory) validateForEach(o *object.Object, valid resolver.Verdict) resolver.Verdict {
	for namespace := range inv.users(o) {
		if v := inv.Validate(o, namespace.Key.Name); v.Refusal != nil && v.Refusal.Object != namespace.Name {
			return v
		}
	}
	return valid
}

// findFault returns the other link that o is refused for. That link must be refused for the same
// object, which the links of a cycle are not.
func (inv *Inventory) findFault(o *object.Object, v resolver.Verdict) string {
	link := o
	for _, part := range v.Parts {
		if part.Identity != nil {
			link = part
		}
		if part.Name == v.Refusal.Object && link != o {
			if own := inv.Validate(link, inv.only).Refusal; own != nil && own.Object == part.Name {
				return link.Name
			}
		}
	}
	return ""
}
