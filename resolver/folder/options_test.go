package folder

import (
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver/object"
)

// namesOf returns the names of a kind's objects, as the files have them now.
func namesOf(t *testing.T, r *Reader, kind string) (names []string) {
	t.Helper()
	view, err := r.View(t.Context(), true)
	testenv.NoError(t, err)
	for _, o := range testenv.Must(view.List(t.Context(), kind)) {
		names = append(names, o.Name)
	}
	return names
}

func TestStandardInputIsReadOnceAndNamedInErrors(t *testing.T) {
	dir := t.TempDir()
	r, err := Open([]string{"-", dir}, Options{Stdin: strings.NewReader(fx.Namespace("a"))})
	testenv.NoError(t, err)
	fx.Write(t, dir, "b.yaml", fx.Namespace("b"))
	if got, want := namesOf(t, r, ""), []string{"Namespace/a", "Namespace/b"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	_, err = Open([]string{"-"}, Options{Stdin: strings.NewReader("\nwords")})
	if err == nil || !strings.HasPrefix(err.Error(), "standard input:2: ") {
		t.Errorf("got %v", err)
	}
}

func TestTheDefaultNamespaceIsOnlyForObjectsThatNameNone(t *testing.T) {
	const account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: workload}}"
	open := func(documents ...string) (*Reader, error) {
		return Open([]string{"-"}, Options{Stdin: strings.NewReader(fx.Join(documents...)), DefaultNamespace: "shop"})
	}
	r, err := open(fx.Namespace("b"), fx.Secret("a", "one"), strings.Replace(fx.Secret("a", "two"), ", namespace: a", "", 1), account)
	testenv.NoError(t, err)
	if got, want := namesOf(t, r, ""), []string{"Namespace/a", "Namespace/b", "Namespace/shop", "Secret/a/one", "Secret/shop/two"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got, want := namesOf(t, r, object.KindServiceAccount), []string{"ServiceAccount/shop/workload"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, err := open(fx.Secret("[a]", "one")); err == nil {
		t.Error("a malformed namespace was replaced by the default one")
	}
}

func TestExcludeMatchesTheEndOfAPath(t *testing.T) {
	dir := folderOf(t, map[string]string{"a.yaml": fx.Namespace("a"), "chart/templates/b.tpl.yaml": "{{ broken"})
	for glob, matches := range map[string]bool{
		"*.tpl.yaml": true, "templates": true, "templates/": true, "chart/*/b.tpl.yaml": true, "**/templates/**": true, dir + "/chart": true,
		"template": false, "chart/b.tpl.yaml": false,
	} {
		r, err := Open([]string{dir}, Options{Exclude: []string{glob}})
		if (err == nil) != matches || matches && len(namesOf(t, r, "")) != 1 {
			t.Errorf("%s: got %v, want it to match: %t", glob, err, matches)
		}
	}
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for flag, options := range map[string]Options{"--exclude": {Exclude: []string{"a/["}}, "--default-namespace": {DefaultNamespace: "Shop"}} {
		if _, err := Open([]string{t.TempDir()}, options); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("got %v, want an error about %s", err, flag)
		}
	}
}
