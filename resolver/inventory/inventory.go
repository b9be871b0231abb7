// Package inventory is the one walk over the credentials: which there are, whether each is valid,
// and who may use it. Ready, status, Events and check all read it.
//
// It only proposes what to ask. The resolver answers, with the code that serves requests. The cost
// of a walk is in proportion to what it finds, and a walk ends early when its context ends.
package inventory

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
)

// Inventory is the credentials of one view, as far as one caller may see them. It is for one
// request, and one goroutine.
type Inventory struct {
	*resolver.Inspector
	ctx      context.Context
	resolver *resolver.Resolver
	view     catalog.View
	caller   string // empty if no grant is checked
	only     string // the namespace that was asked for, if any

	// namespaces are those that are covered, sorted.
	namespaces []*object.Object
	index      *object.NamespaceIndex
	// grantsIn has the caller's grants in each covered namespace, and grants has each of them once.
	grantsIn map[string][]*object.Object
	grants   []*object.Object
	// everywhere has those for all namespaces.
	everywhere []*object.Object

	shown  map[string]bool             // the answers of Shows
	probes map[string]*brokerv1.Target // made by azureProbes
}

// In returns the inventory of a view. Only Tenants reads the view's namespaces.
func In(ctx context.Context, r *resolver.Resolver, view catalog.View) *Inventory {
	return &Inventory{Inspector: r.Inspect(ctx, view), ctx: ctx, resolver: r, view: view, shown: map[string]bool{}}
}

// Of returns every namespace and credential. It checks no grant.
func Of(ctx context.Context, r *resolver.Resolver) (*Inventory, error) {
	view, err := r.Reader().View(ctx, false)
	if err != nil {
		return nil, err
	}
	inv := In(ctx, r, &impatientView{View: view})
	return inv, inv.coverAll()
}

// For returns what caller's grants with allowStatus show, or a refusal if there are none. With a
// namespace, it covers only that one.
func For(ctx context.Context, r *resolver.Resolver, caller, namespace string) (*Inventory, error) {
	view, err := r.Reader().View(ctx, false)
	if err != nil {
		return nil, err
	}
	inv := In(ctx, r.ForStatus(), &impatientView{View: view})
	inv.caller, inv.only = caller, namespace
	if namespace != "" {
		return inv, inv.coverOnly()
	}
	return inv, inv.coverGranted()
}

func (inv *Inventory) coverAll() error {
	namespaces, err := inv.view.List(inv.ctx, object.KindNamespace)
	inv.cover(namespaces)
	return err
}

func (inv *Inventory) coverOnly() error {
	namespace, err := inv.StatusNamespace(inv.caller, inv.only)
	if err == nil {
		inv.cover([]*object.Object{namespace})
	}
	return err
}

// coverGranted lists every namespace only if a grant has all or a selector, so that a tenant's
// request does not cost more as the cluster grows.
func (inv *Inventory) coverGranted() error {
	grants, err := inv.StatusGrants(inv.caller)
	if err != nil {
		return err
	}
	// A grant that names the caller through {namespace} covers at most one of these.
	names := strings.Split(inv.caller, "/")
	for _, o := range grants {
		covered := &o.Grant.Namespaces
		if covered.IsAll() || covered.NeedsLabels() {
			return inv.coverAll()
		}
		names = append(names, covered.Listed()...)
	}
	var namespaces []*object.Object
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		// An error means that it is not watched, or that no namespace can be read.
		if o, _ := inv.view.Get(inv.ctx, object.Key{Kind: object.KindNamespace, Name: name}); o != nil {
			namespaces = append(namespaces, o)
		}
	}
	if inv.cover(namespaces); len(grants)+len(inv.namespaces) == 0 {
		return inv.NoStatusFor(inv.caller, "")
	}
	return nil
}

// cover keeps the candidates, which are sorted, that one of the caller's grants covers.
func (inv *Inventory) cover(candidates []*object.Object) {
	inv.grantsIn = make(map[string][]*object.Object, len(candidates))
	seen := map[*object.Object]bool{}
	for namespace := range inv.each(candidates) {
		grants := []*object.Object{resolver.GrantOfEverything}
		if inv.caller != "" {
			grants, _ = inv.GrantsIn(inv.caller, namespace.Key.Name) // It returns none with an error.
		}
		if len(grants) > 0 {
			inv.namespaces, inv.grantsIn[namespace.Key.Name] = append(inv.namespaces, namespace), grants
		}
		for _, o := range grants {
			if !seen[o] {
				inv.grants, seen[o] = append(inv.grants, o), true
			}
		}
	}
	inv.everywhere = slices.DeleteFunc(slices.Clone(inv.grants), func(o *object.Object) bool { return !o.Grant.Namespaces.IsAll() })
	inv.index = object.NewNamespaceIndex(inv.namespaces)
}

// each yields objects until the context ends.
func (inv *Inventory) each(objects []*object.Object) iter.Seq[*object.Object] {
	return func(yield func(*object.Object) bool) {
		for _, o := range objects {
			if inv.ctx.Err() != nil || !yield(o) {
				return
			}
		}
	}
}

// Namespaces yields the names of the covered namespaces, sorted.
func (inv *Inventory) Namespaces() iter.Seq[string] {
	return func(yield func(string) bool) {
		for o := range inv.each(inv.namespaces) {
			if !yield(o.Key.Name) {
				return
			}
		}
	}
}

// admittedBy yields the covered namespaces that can use a credential, given a grant.
func (inv *Inventory) admittedBy(credential *object.Object) iter.Seq[*object.Object] {
	return inv.index.Common(inv.Admissions(credential)...)
}

// IsMissing reports whether an object is known not to exist.
func (inv *Inventory) IsMissing(key object.Key) bool {
	o, err := inv.view.Get(inv.ctx, key)
	return o == nil && err == nil
}
