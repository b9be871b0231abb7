package catalog

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/object"
)

func TestAChangeWakesOnlyThoseWhoReadIt(t *testing.T) {
	var catalog Catalog
	var watchers Watchers
	set := func(name, source string) object.Key {
		o := object.Kinds{}.NewResource(v1alpha1.KindAWSClusterRoleIdentity, &metav1.ObjectMeta{Name: name},
			map[string]any{"sourceIdentityRef": map[string]any{"kind": v1alpha1.KindAWSClusterRoleIdentity, "name": source}})
		watchers.Notify(catalog.Set(o.Key, o))
		return o.Key
	}
	jump, a, b := set("jump", "root"), set("a", "jump"), set("b", "jump")
	watch := watchers.New()
	defer watch.Close()
	view := watch.Track(&catalog)
	_, _ = view.Get(t.Context(), a)
	_, _ = view.Get(t.Context(), jump)

	for _, step := range []struct {
		name, source string
		wakes        bool
	}{{b.Name, "jump", false}, {"c", "jump", false}, {a.Name, "jump", true}, {"behind-a", a.Name, true}} {
		set(step.name, step.source)
		select {
		case <-watch.Changed():
			if !step.wakes {
				t.Errorf("setting %s woke it", step.name)
			}
		default:
			if step.wakes {
				t.Errorf("setting %s did not wake it", step.name)
			}
		}
	}
}
