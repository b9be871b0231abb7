package resolver

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/statusview"
	"github.com/credbroker/credbroker/resolver/object"
)

// statusView implements statusview.View.
type statusView struct {
	base   resolution // copied for each use
	caller string     // empty in a view of everything
	only   string     // the namespace that was asked for, if any

	// candidates is sorted, and includes every namespace that is covered.
	candidates []string
	// everywhere holds the grants that cover all namespaces, unless only is set.
	everywhere []*object.Object
}

// everything is the grant of a statusView that has no caller.
var everything = []*object.Object{{Grant: &object.Grant{
	Azure: true, AllowGlobal: true, AllowIdentities: []string{"*"}, AWS: true, AllowSources: []string{"*"},
}}}

// StatusOfAll returns a view of every namespace and credential. It checks no grant.
func (r *Resolver) StatusOfAll(ctx context.Context, opener *statusview.Opener) (statusview.View, error) {
	view, err := r.reader.View(ctx, false)
	if err != nil {
		return nil, err
	}
	v := &statusView{base: resolution{Resolver: r, ctx: ctx, view: &nonOpeningView{View: view, opener: opener}}, everywhere: everything}
	return v, v.considerAllNamespaces()
}

// StatusFor returns the view that caller's grants with allowStatus give, or a refusal if
// there are none. With a namespace, the view has only that one.
func (r *Resolver) StatusFor(ctx context.Context, opener *statusview.Opener, caller, namespace string) (statusview.View, error) {
	if namespace != "" && !object.IsNamespaceName(namespace) {
		return nil, invalid("namespace", "is %.64q, which cannot name a namespace", namespace)
	}
	view, err := r.reader.View(ctx, false)
	if err != nil {
		return nil, err
	}
	v := &statusView{base: resolution{Resolver: r.ForStatus(), ctx: ctx, view: &nonOpeningView{View: view, opener: opener}}, caller: caller, only: namespace}
	switch {
	case caller == "" || !isCallerName(caller):
		err = v.notGranted()
	case namespace != "":
		err = v.considerOneNamespace()
	default:
		err = v.considerGrantedNamespaces()
	}
	if err != nil {
		return nil, err
	}
	return v, nil
}

func (v *statusView) notGranted() error {
	where := ""
	if v.only != "" {
		where = " in namespace " + v.only
	}
	return refusal.New(brokerv1.ReasonCallerNotGranted, "", "no CallerGrant lets %s see status%s: %s", v.caller, where, v.base.requirement())
}

func (v *statusView) considerAllNamespaces() error {
	namespaces, err := v.base.view.List(v.base.ctx, object.KindNamespace)
	for _, o := range namespaces {
		v.candidates = append(v.candidates, o.Key.Name)
	}
	return err
}

func (v *statusView) considerOneNamespace() error {
	v.candidates = []string{v.only}
	rs := v.begin(v.only)
	grants, err := rs.findGrants(nil, v.caller, rs.accepts)
	switch {
	case err != nil:
		return err
	case len(grants) == 0:
		return v.notGranted()
	}
	err = rs.findNamespace()
	if rs.namespace == nil { // A disabled namespace still has a status.
		return err
	}
	return nil
}

// considerGrantedNamespaces lists every namespace only if a grant has all or a selector,
// so that a tenant's request does not cost more as the cluster grows.
func (v *statusView) considerGrantedNamespaces() error {
	grants, err := v.base.view.Find(v.base.ctx, object.StatusGrants(v.caller))
	if err != nil {
		return err
	}
	// A grant that names the caller through {namespace} covers at most one of these namespaces.
	v.candidates = strings.Split(v.caller, "/")
	named, needsAll := false, false
	for _, o := range grants {
		if !v.base.accepts(o.Grant) {
			continue
		}
		covered := &o.Grant.Namespaces
		named, needsAll = true, needsAll || covered.IsAll() || covered.NeedsLabels()
		v.candidates = append(v.candidates, covered.Listed()...)
		if covered.IsAll() {
			v.everywhere = append(v.everywhere, o)
		}
	}
	if needsAll {
		v.candidates = nil
		return v.considerAllNamespaces()
	}
	v.candidates = slices.DeleteFunc(v.candidates, func(name string) bool { return !object.IsNamespaceName(name) })
	slices.Sort(v.candidates)
	v.candidates = slices.Compact(v.candidates)
	if !named && !slices.ContainsFunc(v.candidates, v.covers) {
		return v.notGranted()
	}
	return nil
}

func (v *statusView) begin(namespace string) *resolution {
	rs := v.base
	rs.req = &Request{namespace: namespace}
	return &rs
}

// grantsIn returns the grants that cover a namespace, and the namespace. It returns no grants if
// the namespace does not exist, or if the grants cannot be read.
func (v *statusView) grantsIn(namespace string) ([]*object.Object, *object.Object) {
	if _, found := slices.BinarySearch(v.candidates, namespace); !found {
		return nil, nil
	}
	rs := v.begin(namespace)
	if rs.readNamespace() != nil || rs.namespace == nil {
		return nil, nil
	}
	if v.caller == "" {
		return everything, rs.namespace
	}
	grants, _ := rs.findGrants(nil, v.caller, rs.accepts) // It returns none with an error.
	return grants, rs.namespace
}

func (v *statusView) covers(namespace string) bool {
	grants, _ := v.grantsIn(namespace)
	return len(grants) > 0
}

func (v *statusView) Namespaces() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range v.candidates {
			if v.covers(name) && !yield(name) {
				return
			}
		}
	}
}

// allow reports whether one of the grants allows a credential, in a namespace that it covers.
func (v *statusView) allow(grants []*object.Object, o *object.Object) bool {
	return slices.ContainsFunc(grants, func(grant *object.Object) bool {
		isSource, err := IsSource(v.base.ctx, v.base.view, o)
		return v.base.Allows(grant.Grant, o.Key, isSource || err != nil)
	})
}

// coverage is every namespace that a view covers, and the grants that cover them.
type coverage struct {
	namespaces []*object.Object
	index      *object.NamespaceIndex
	grants     []*object.Object
}

func (v *statusView) findCoverage() (c coverage) {
	distinct := map[*object.Object]bool{}
	for _, name := range v.candidates {
		grants, namespace := v.grantsIn(name)
		if len(grants) > 0 {
			c.namespaces = append(c.namespaces, namespace)
		}
		for _, o := range grants {
			distinct[o] = true
		}
	}
	c.index, c.grants = object.NewNamespaceIndex(c.namespaces), slices.Collect(maps.Keys(distinct))
	return c
}

// showsShared reports whether the caller could resolve to a shared credential in some namespace. A
// grant for all namespaces also shows a credential that admits no namespace.
func (v *statusView) showsShared(o *object.Object, covered func() coverage) bool {
	if v.allow(v.everywhere, o) {
		return true
	}
	sets, namespaces := v.allowedNamespaces(o), covered().namespaces
	if len(sets) > 0 {
		namespaces = covered().index.Members(sets[0])
	}
	// Trying the grants can be much cheaper than trying every namespace.
	if grants := covered().grants; len(grants) < len(namespaces) && !v.allow(grants, o) {
		return false
	}
	return slices.ContainsFunc(namespaces, func(namespace *object.Object) bool {
		grants, _ := v.grantsIn(namespace.Key.Name)
		excludes := func(set *object.Namespaces) bool { return !set.Has(namespace.Key.Name, namespace) }
		return v.allow(grants, o) && !slices.ContainsFunc(sets, excludes)
	})
}

// allowedNamespaces returns sets of namespaces. A namespace can use o only if it is in every set.
func (v *statusView) allowedNamespaces(o *object.Object) (sets []*object.Namespaces) {
	switch {
	case o.AzureIdentity != nil:
		return append(sets, &o.AzureIdentity.Allowed)
	case o.Identity == nil:
		return nil
	}
	chain, err := v.base.followSources([]*object.Object{o})
	if err != nil { // That is the credential's status, for the namespaces that it admits itself.
		return append(sets, &o.Identity.Allowed)
	}
	for _, link := range chain {
		sets = append(sets, &link.Identity.Allowed)
	}
	return sets
}
