package resolver_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credbroker/credbroker/resolver/folder"

	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
)

// A caller has enough selectors for them to be looked up by label. Explain has a step for
// each grant that it finds, and those must be the ones that a scan finds, after any edit.
func TestTheLabelIndexFindsEveryGrantThatAScanWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(items ...string) string { return items[random.IntN(len(items))] }
	term := func() string {
		return pick("team", "tier", "zone") + pick("=x", "=y", "=", " in (x,z)", " notin (x)", "")
	}
	namespaces, selectors := map[string]labels.Set{}, make([]string, 30)
	for i := range 12 {
		namespaces[fmt.Sprint("ns-", i)] = labels.Set{pick("team", "tier"): pick("x", "y", ""), pick("tier", "zone"): pick("x", "z")}
	}
	manifests := func() (objects []string) {
		for name, set := range namespaces {
			var entries []string
			for label, value := range set {
				entries = append(entries, fmt.Sprintf("%s: %q", label, value))
			}
			objects = append(objects, fx.Namespace(name, entries...))
		}
		for i, selector := range selectors {
			parsed := testenv.Must(json.Marshal(testenv.Must(metav1.ParseToLabelSelector(selector))))
			objects = append(objects, fx.Grant(fmt.Sprintf("g%02d", i), fx.Caller, "azure: {}", fmt.Sprintf("namespaces: {selector: %s}", parsed)))
		}
		return objects
	}
	for i := range selectors {
		selectors[i] = term()
	}
	dir := t.TempDir()
	reader := testenv.Must(folder.Open(list(fx.Write(t, dir, "objects.yaml", manifests()...)), folder.Options{}))
	r := newResolver(t, reader, resolver.Config{})

	matches := 0
	for range 5 {
		for range 10 {
			selectors[random.IntN(len(selectors))] = term() + pick("", ",kubernetes.io/metadata.name in (ns-1,ns-2)", ",zone in (x)")
		}
		fx.Write(t, dir, "objects.yaml", manifests()...)
		testenv.Must(reader.View(t.Context(), true))
		for name, set := range namespaces {
			var want, got []string
			for i, selector := range selectors {
				if testenv.Must(labels.Parse(selector)).Matches(labels.Merge(set, labels.Set{"kubernetes.io/metadata.name": name})) {
					want = append(want, fmt.Sprintf("CallerGrant/g%02d", i))
				}
			}
			req := testenv.Must(r.Parse(fx.Azure(name, nil), nil))
			steps, _, _ := explain(t, r, fx.Caller, "", &req)
			for _, step := range steps {
				if step.GetCheck() == "grant" && step.GetOutcome() == brokerv1.Outcome_OUTCOME_PASSED {
					got = append(got, step.GetObject())
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%v is covered by %v, want %v, of %q", set, got, want, selectors)
			}
			matches += len(want)
		}
	}
	if matches < 100 {
		t.Errorf("only %d grants matched", matches)
	}
}
