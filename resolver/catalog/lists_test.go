package catalog

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/resolver/object"
)

// withGrants returns a Catalog of grants that all name one caller.
func withGrants(count int) (c *Catalog, grants []*object.Object) {
	c = new(Catalog)
	for i := range count {
		o := &object.Object{
			Key:   object.Key{Kind: v1alpha1.KindCallerGrant, Name: fmt.Sprint(i)},
			Grant: &object.Grant{CallerGrantSpec: v1alpha1.CallerGrantSpec{Callers: []string{"caller"}}},
		}
		c.Set(o.Key, o)
		grants = append(grants, o)
	}
	return c, grants
}

func TestRemovingOneOfManyGrantsDoesNotCopyTheRest(t *testing.T) {
	const count, removed = 10_000, 100
	c, grants := withGrants(count)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, o := range grants[:removed] {
		c.Set(o.Key, nil)
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / removed; each > count {
		t.Errorf("each removal allocated %d bytes", each)
	}
}

func TestAResultOfFindNeverChanges(t *testing.T) {
	c, grants := withGrants(300)
	var results, copies [][]*object.Object
	for i, o := range grants {
		if i%3 == 0 {
			found := testenv.Must(c.Find(t.Context(), object.GrantsNaming("caller")))
			if !slices.Equal(found, grants[i:]) {
				t.Fatalf("after %d removals, it finds %d grants", i, len(found))
			}
			results, copies = append(results, found), append(copies, slices.Clone(found))
		}
		c.Set(o.Key, nil)
	}
	if !slices.EqualFunc(results, copies, slices.Equal) {
		t.Error("a removal changed an earlier result")
	}
}
