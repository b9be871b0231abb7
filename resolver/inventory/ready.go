package inventory

import (
	"iter"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
)

// Readiness says whether a grant or an identity of our own is valid and in use.
type Readiness struct {
	object.Key
	// Version and Generation are the resourceVersion and generation that were validated.
	Version    string
	Generation int64
	// Reason and Message are empty if it works.
	Reason  brokerv1.Reason
	Message string
	// IsJumpRole is set for a role that is known to be a source.
	IsJumpRole bool
}

// Readiness validates each such object that can be read.
func (inv *Inventory) Readiness() (all []Readiness) {
	add := func(o *object.Object, refused *refusal.Error, isJumpRole bool) {
		r := Readiness{Key: o.Key, Version: o.Version, Generation: o.Generation, IsJumpRole: isJumpRole}
		if refused != nil {
			r.Reason, r.Message = refused.Reason, refused.Message
		}
		all = append(all, r)
	}
	for _, kind := range inv.resolver.Reader().Kinds().Resources() {
		if kind.Group == v1alpha1.GroupVersion.Group {
			objects, _ := inv.view.List(inv.ctx, kind.Kind) // The Reader logs the error.
			for o := range inv.each(objects) {
				v := inv.Validate(o, "")
				add(o, v.Refusal, v.IsSource && o.Identity.Role != nil)
			}
		}
	}
	for o, refused := range inv.Ignored() {
		add(o, refused, false)
	}
	return all
}

// Ignored yields a cluster's identities that CAPA's take the place of. The broker needs no right to
// list them, and then there are none.
func (inv *Inventory) Ignored() iter.Seq2[*object.Object, *refusal.Error] {
	return func(yield func(*object.Object, *refusal.Error) bool) {
		ignored, _ := inv.view.List(inv.ctx, object.KindIgnored)
		for _, o := range ignored {
			if !yield(o, refusal.New(brokerv1.ReasonCredentialInvalid, o.Name, "is ignored, since --aws-identities=capa reads CAPA's identities: delete it, or change that flag")) {
				return
			}
		}
	}
}
