package kube_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver/kube"
)

func TestAQuietClusterIsFreshAndAPartitionedOneGoesStale(t *testing.T) {
	const limit = 3 * time.Second
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "team")
	c.Apply(t, secret(namespace, "old"))
	link := kubetest.NewLink(t, c.Config)
	r := synced(t, link.Config, kube.Options{MaxStaleness: limit})

	time.Sleep(limit) // From here on, only heartbeats can keep it fresh.
	testenv.Eventually(t, func() error {
		if _, err := get(t.Context(), r, false, secretKey(namespace, "old")); err != nil || r.Staleness() != 0 {
			return fmt.Errorf("a quiet cluster is %v stale: %w", r.Staleness(), err)
		}
		return nil
	})

	stream := r.Watchers().New()
	defer stream.Close()
	thaw := link.Freeze(t)
	c.Delete(t, secret(namespace, "old"))
	testenv.Eventually(t, func() error {
		o, err := get(t.Context(), r, false, secretKey(namespace, "old"))
		if o == nil && err == nil {
			t.Fatal("the last view was dropped")
		}
		return refused(err, brokerv1.ReasonNotSynced, "--max-staleness")
	})
	if r.Staleness() < limit {
		t.Errorf("refused when only %v stale", r.Staleness())
	}
	<-stream.Changed()

	thaw()
	await(t, r, secretKey(namespace, "old"), false)
}
