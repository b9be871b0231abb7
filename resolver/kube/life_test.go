package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver/kube"
	"github.com/credbroker/credbroker/resolver/object"
)

func TestAnObjectKeepsItsLifeUntilItIsDisabledOrReplaced(t *testing.T) {
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "a")
	key, manifest := secretKey(namespace, "s"), secret(namespace, "s")
	r := synced(t, c.Config, kube.Options{})
	// apply returns the Life that a consistent read gives at once, which the watch must come to as well.
	apply := func(manifest string) uint64 {
		c.Apply(t, manifest)
		live := testenv.Must(get(t.Context(), r, true, key))
		testenv.Eventually(t, func() error {
			if watched := await(t, r, key, true); watched.Version != live.Version || watched.Life != live.Life {
				return fmt.Errorf("the watch has %+v, and a consistent read had %+v", watched, live)
			}
			return nil
		})
		return live.Life
	}
	first := apply(manifest)
	if edited := apply(strings.Replace(manifest, "AccessKeyID: a", "AccessKeyID: c", 1)); edited != first {
		t.Error("an edit changed its Life")
	}
	apply(strings.Replace(manifest, "metadata: {", "metadata: {annotations: {credbroker.dev/disabled: leaked}, ", 1))
	enabled := apply(manifest)
	if enabled == first {
		t.Error("a stop kept its Life")
	}
	if ofReplica := await(t, synced(t, c.Config, kube.Options{}), key, true).Life; !object.SameUID(ofReplica, enabled) {
		t.Error("a new replica takes it for another object")
	}
	c.Delete(t, manifest)
	if object.SameUID(apply(manifest), first) {
		t.Error("a new object of its name is taken for it")
	}
}
