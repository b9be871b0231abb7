package resolver

import (
	"context"

	"github.com/credbroker/credbroker/resolver/object"
)

// inventory is every object of one view, grouped by namespace. The grouping keeps a report's cost
// in proportion to its output.
type inventory struct {
	// resolution has no request, and is copied for each use.
	resolution resolution
	objects    []*object.Object
	namespaces []*tenant // sorted
	byName     map[string]*tenant
	// unreadable maps a credential's Name to the unreadable Secret that the credential depends on.
	unreadable map[string]*object.Object
}

// tenant is a namespace, with the grants and credentials that apply to it.
type tenant struct {
	name             string
	disabled         bool
	grants           []*object.Object // the grants that cover the namespace
	identities       []*object.Object // the AWS identities that admit it
	sharedIdentities []*object.Object // the AzureSharedIdentity objects that admit it
	secrets          []*object.Object // its Azure credentials
}

func (r *Resolver) takeInventory(ctx context.Context) (*inventory, error) {
	view, err := r.reader.View(ctx, false)
	if err != nil {
		return nil, err
	}
	objects, err := view.List(ctx, "")
	if err != nil {
		return nil, err
	}
	inv := &inventory{resolution: resolution{Resolver: r, ctx: ctx, view: view}, objects: objects, byName: map[string]*tenant{}}
	inv.replaceUnreadableSecrets()

	var namespaces []*object.Object
	for _, o := range inv.objects {
		if o.Key.Kind == object.KindNamespace {
			t := &tenant{name: o.Key.Name, disabled: o.Disabled}
			namespaces, inv.namespaces = append(namespaces, o), append(inv.namespaces, t)
			inv.byName[t.name] = t
		}
	}
	index := object.NewNamespaceIndex(namespaces)
	for _, o := range inv.objects {
		switch {
		case o.Grant != nil:
			for _, namespace := range index.Members(&o.Grant.Namespaces) {
				t := inv.byName[namespace.Key.Name]
				t.grants = append(t.grants, o)
			}
		case o.Identity != nil && len(o.Problems) == 0:
			for _, namespace := range index.Members(&o.Identity.Allowed) {
				t := inv.byName[namespace.Key.Name]
				t.identities = append(t.identities, o)
			}
		case o.AzureIdentity != nil && len(o.Problems) == 0:
			for _, namespace := range index.Members(&o.AzureIdentity.Allowed) {
				t := inv.byName[namespace.Key.Name]
				t.sharedIdentities = append(t.sharedIdentities, o)
			}
		case o.Secret != nil && inv.resolution.isAzureCredential(o):
			if t := inv.byName[o.Key.Namespace]; t != nil {
				t.secrets = append(t.secrets, o)
			}
		}
	}
	return inv, nil
}

// begin starts a resolution of req with r's access method.
func (inv *inventory) begin(r *Resolver, req Request) *resolution {
	rs := inv.resolution
	rs.Resolver, rs.req = r, &req
	return &rs
}

// admitted returns the namespaces that a grant covers or an identity admits, with the path of
// that field. It returns nil for any other object.
func admitted(o *object.Object) (set *object.Namespaces, field string) {
	switch {
	case o.Grant != nil:
		return &o.Grant.Namespaces, "spec.namespaces"
	case o.AzureIdentity != nil:
		return &o.AzureIdentity.Allowed, "spec.allowedNamespaces"
	case o.Identity != nil && o.Key.Namespace == "":
		return &o.Identity.Allowed, "spec.allowedNamespaces"
	}
	return nil, ""
}
