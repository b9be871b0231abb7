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
	"sync"
	"sync/atomic"
	"time"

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

	// candidates is sorted, and includes every namespace that is covered.
	candidates []*object.Object
	granted    map[string][]*object.Object   // the answers of grantsIn
	index      func() *object.NamespaceIndex // of candidates
	// named has the grants that name the caller itself, unless only is set.
	named []*object.Object

	shown  map[string]bool             // the answers of Shows
	probes map[string]*brokerv1.Target // made by azureProbes
}

// Interval is the pause between walks that repeat, when the last one found so many items. It keeps
// them to a few percent of a core, and has a maximum because one tenant can add many items.
func Interval(items int) time.Duration {
	return min(max(10*time.Second, time.Duration(items)*time.Millisecond), 2*time.Minute)
}

// In returns the inventory of a view. Only Tenants reads the view's namespaces.
func In(ctx context.Context, r *resolver.Resolver, view catalog.View) *Inventory {
	inv := &Inventory{
		Inspector: r.Inspect(ctx, view), ctx: ctx, resolver: r, view: view,
		granted: map[string][]*object.Object{}, shown: map[string]bool{},
	}
	inv.index = sync.OnceValue(func() *object.NamespaceIndex { return indexOf(inv.candidates) })
	return inv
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
	if namespace == "" {
		return inv, inv.coverGranted()
	}
	only, err := inv.StatusNamespace(caller, namespace)
	if err != nil {
		return nil, err
	}
	inv.candidates = []*object.Object{only}
	return inv, nil
}

func (inv *Inventory) coverAll() (err error) {
	inv.candidates, err = inv.view.List(inv.ctx, object.KindNamespace)
	return err
}

// maxTriedGrants is far more than a caller has, unless it has one for each tenant.
const maxTriedGrants = 32

// coverGranted lists every namespace only if it must, so that a tenant's request does not cost more
// as the cluster grows.
func (inv *Inventory) coverGranted() (err error) {
	if inv.named, err = inv.StatusGrants(inv.caller); err != nil {
		return err
	}
	names := inv.ownNamespaces()
	for _, o := range inv.named {
		covered := &o.Grant.Namespaces
		if covered.IsAll() || covered.NeedsLabels() || len(inv.named) > maxTriedGrants {
			return inv.coverAll()
		}
		names = append(names, covered.Listed()...)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		// An error means that it is not watched, or that no namespace can be read.
		if o, _ := inv.view.Get(inv.ctx, object.Key{Kind: object.KindNamespace, Name: name}); o != nil {
			inv.candidates = append(inv.candidates, o)
		}
	}
	if len(inv.named) == 0 && !slices.ContainsFunc(names, inv.covers) {
		return inv.NoStatusFor(inv.caller, "")
	}
	return nil
}

// ownNamespaces returns the names for which a grant can name the caller through {namespace}.
func (inv *Inventory) ownNamespaces() []string {
	return slices.DeleteFunc(strings.Split(inv.caller, "/"), func(segment string) bool { return !object.IsNamespaceName(segment) })
}

func (inv *Inventory) covers(namespace string) bool { return len(inv.grantsIn(namespace)) > 0 }

// position returns where a namespace is, or would be, among the candidates.
func (inv *Inventory) position(namespace string) (i int, found bool) {
	return slices.BinarySearchFunc(inv.candidates, namespace, func(o *object.Object, name string) int { return strings.Compare(o.Key.Name, name) })
}

// grantsIn returns the caller's grants in a namespace, and none if the inventory does not cover it.
func (inv *Inventory) grantsIn(namespace string) []*object.Object {
	grants, known := inv.granted[namespace]
	if known {
		return grants
	}
	if _, found := inv.position(namespace); found && inv.caller == "" {
		grants = []*object.Object{resolver.GrantOfEverything}
	} else if found {
		grants, _ = inv.GrantsIn(inv.caller, namespace) // It returns none with an error.
	}
	inv.granted[namespace] = grants
	return grants
}

// lastIndex saves each page of a list from indexing the same namespaces again.
var lastIndex atomic.Pointer[object.NamespaceIndex]

func indexOf(namespaces []*object.Object) *object.NamespaceIndex {
	index := lastIndex.Load()
	if index == nil || !index.IsOf(namespaces) {
		index = object.NewNamespaceIndex(namespaces)
		lastIndex.Store(index)
	}
	return index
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

// Namespaces yields the names of those that may be covered, sorted. ShowsUseBy says which are.
func (inv *Inventory) Namespaces() iter.Seq[string] {
	return func(yield func(string) bool) {
		for o := range inv.each(inv.candidates) {
			if !yield(o.Key.Name) {
				return
			}
		}
	}
}

// IsMissing reports whether an object is known not to exist.
func (inv *Inventory) IsMissing(key object.Key) bool {
	o, err := inv.view.Get(inv.ctx, key)
	return o == nil && err == nil
}
