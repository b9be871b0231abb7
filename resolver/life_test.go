package resolver_test

import (
	"slices"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
)

// edited is a resolver on a folder that a test rewrites.
type edited struct {
	*resolver.Resolver
	t   *testing.T
	dir string
}

func newEdited(t *testing.T, objects ...string) edited {
	dir := t.TempDir()
	fx.Write(t, dir, "objects.yaml", objects...)
	return edited{newResolver(t, testenv.Must(folder.Open([]string{dir}, folder.Options{})), resolver.Config{}), t, dir}
}

func (e edited) write(objects ...string) {
	e.t.Helper()
	fx.Write(e.t, e.dir, "objects.yaml", objects...)
	_, err := e.Reader().View(e.t.Context(), true)
	testenv.NoError(e.t, err)
}

func without(objects []string, gone string) []string {
	return slices.DeleteFunc(slices.Clone(objects), func(o string) bool { return o == gone })
}

func TestATokenEndsWithEachObjectBehindIt(t *testing.T) {
	a, ownRole := fx.Namespace("a"), fx.Role("own", "Static/root", "{list: [a]}")
	all := slices.Concat(everything, list(a, ownRole, fx.Namespace("b"),
		fx.Grant("g", fx.Caller, everywhere, "azure: {allowGlobal: true, allowIdentities: [previews]}", "aws: {}")))
	for name, row := range map[string]struct {
		target         *brokerv1.Target
		behind, others []string
	}{
		"a Secret":           {fx.Azure("a", nil), list(ofNamespace, a), list(global)},
		"the global Secret":  {fx.Azure("b", nil), list(global), list(fx.Namespace("b"))},
		"a shared identity":  {fx.Azure("a", fx.From("shared")), viaShared[1:], list(viaShared[0], a)},
		"a shared role":      {fx.AWS("a", "Role/r"), chain, list(a)},
		"a namespace's role": {fx.AWS("a", "Role/own"), list(ownRole, a), chain[:1]},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.InVirtualTime(t, func(t *testing.T) {
				r := newEdited(t, all...)
				for _, o := range slices.Concat(row.behind, row.others) {
					for how, between := range map[string][]string{"disabled": append(without(all, o), fx.Disabled(o)), "deleted": without(all, o)} {
						if o == a && how == "deleted" { // It exists while anything in it does.
							between = list(fx.Namespace("b"))
							if !slices.Contains(row.behind, a) {
								continue
							}
						}
						before := resolve(t, r.Resolver, row.target, nil)
						r.write(between...)
						r.write(all...)
						if ended := resolve(t, r.Resolver, row.target, nil).Key() != before.Key(); ended != slices.Contains(row.behind, o) {
							t.Errorf("its token ended: %t, when this was %s:\n%s", ended, how, o)
						}
					}
				}
			})
		})
	}
}

func TestAnEditChangesACredentialsRevisionButNotItsLife(t *testing.T) {
	base := list(fx.GrantAll(), fx.Namespace("a"), fx.Role("r", "Static/root", "{}"), fx.Static("root", "{}"))
	r := newEdited(t, append(base, fx.Keys("root", "root"))...)
	target := fx.AWS("a", "Role/r")
	first := resolve(t, r.Resolver, target, nil)
	r.write(append(base, fx.Keys("root", "root"), ofNamespace)...)
	if p := resolve(t, r.Resolver, target, nil); *p.Base() != *first.Base() || p.NamespaceLife != first.NamespaceLife {
		t.Errorf("another object turned %+v into %+v", first.Base(), p.Base())
	}
	r.write(append(base, fx.Keys("root", "rotated"))...)
	if p := resolve(t, r.Resolver, target, nil); p.Base().Life != first.Base().Life || p.Base().Revision == first.Base().Revision {
		t.Errorf("new keys turned %+v into %+v", first.Base(), p.Base())
	}
}

func TestANamespacesLife(t *testing.T) {
	r := newEdited(t, fx.GrantAll(), ofNamespace, fx.Disabled(fx.Namespace("stopped")))
	if life, err := r.NamespaceLife(t.Context(), "a"); err != nil || life == 0 || life != resolve(t, r.Resolver, fx.Azure("a", nil), nil).NamespaceLife {
		t.Errorf("a namespace has the life %d, which should be its plans': %v", life, err)
	}
	for name, want := range map[string]brokerv1.Reason{"missing": "", "stopped": brokerv1.ReasonCredentialDisabled} {
		if life, err := r.NamespaceLife(t.Context(), name); (life == 0) != (name == "missing") || reasonOf(err) != want {
			t.Errorf("%s: got %d and %v", name, life, err)
		}
	}
}
