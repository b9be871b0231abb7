package inventory

import (
	"cmp"
	"iter"
	"slices"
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
	return inv.Allows(inv.grantsIn[namespace], credential)
}

// Credentials yields the credentials after cursor, sorted by Namespace and then by Source. Each is
// validated only when it is reached.
func (inv *Inventory) Credentials(cursor Position) iter.Seq[Credential] {
	return func(yield func(Credential) bool) {
		yieldFrom := func(namespace string, list func(string) []Credential) bool {
			credentials := list(namespace)
			slices.SortFunc(credentials, func(a, b Credential) int { return strings.Compare(a.Source, b.Source) })
			for _, c := range credentials {
				isAfter := namespace > cursor.Namespace || c.Source > cursor.Source
				if inv.ctx.Err() != nil || isAfter && inv.describe(&c) && !yield(c) {
					return false
				}
			}
			return true
		}
		if cursor.Namespace == "" && !yieldFrom("", inv.listShared) {
			return
		}
		for namespace := range inv.Namespaces() {
			if namespace >= cursor.Namespace && !yieldFrom(namespace, inv.listOwn) {
				return
			}
		}
	}
}

var sharedKinds = append([]string{v1alpha1.KindAzureSharedIdentity}, object.ClusterIdentityKinds...)

func (inv *Inventory) listShared(string) (list []Credential) {
	for _, kind := range sharedKinds {
		identities, err := inv.view.List(inv.ctx, kind)
		list = append(list, inv.listed("", kind, identities, err)...)
	}
	var secrets []*object.Object
	global, err := inv.view.Get(inv.ctx, inv.resolver.GlobalSecret())
	if global != nil && inv.resolver.IsAzureCredential(global) {
		secrets = append(secrets, global)
	}
	return append(list, inv.listed("", object.KindSecret, secrets, err)...)
}

func (inv *Inventory) listOwn(namespace string) []Credential {
	objects, err := inv.CredentialsIn(namespace)
	return inv.listed(namespace, object.KindNamespace+"/"+namespace, objects, err)
}

// listed returns a Credential for each object or, with an error, one for the whole group.
func (inv *Inventory) listed(namespace, group string, objects []*object.Object, err error) (list []Credential) {
	if err != nil {
		return []Credential{{Position: Position{namespace, group}, Refusal: refusal.From(err)}}
	}
	for _, o := range objects {
		list = append(list, Credential{Position: Position{namespace, o.Name}, inventory: inv, object: o})
	}
	return list
}

// describe fills in c, and reports whether the inventory shows it.
func (inv *Inventory) describe(c *Credential) bool {
	o := c.object
	switch {
	case o == nil:
		return true
	case c.Namespace == "" && !inv.showsShared(o), c.Namespace != "" && !inv.isGranted(o, c.Namespace):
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
	c.Method, c.Life, c.NamespaceLife, c.Revision = v.Method, o.Life, inv.index.Life(c.Namespace), v.Revision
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
		// Trying the grants can be much cheaper than trying every namespace.
		if len(inv.grants) <= maxTriedGrants && !inv.Allows(inv.grants, o) {
			return
		}
		for namespace := range inv.admittedBy(o) {
			if inv.ctx.Err() != nil || inv.isGranted(o, namespace.Key.Name) && !yield(namespace) {
				return
			}
		}
	}
}

// maxTriedGrants is far more than a caller has, unless it has one for each tenant.
const maxTriedGrants = 32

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
	for range inv.users(o) {
		return true
	}
	return inv.only == "" && inv.Allows(inv.everywhere, o)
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
