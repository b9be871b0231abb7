package kube_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/v1alpha1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver/kube"
	"github.com/credbroker/credbroker/resolver/object"
)

func TestARevocationAfterARestoreOfEtcdIsSeen(t *testing.T) {
	c := kubetest.Start(t)
	grant := object.Key{Kind: v1alpha1.KindCallerGrant, Name: "all"}
	c.Apply(t, fx.GrantAll())
	restore := c.Snapshot(t)
	const lostWrites = 300
	for i := range lostWrites {
		c.Apply(t, secret("default", fmt.Sprint("lost-", i)))
	}
	r := synced(t, c.Config, kube.Options{MaxStaleness: 20 * time.Second})
	await(t, r, grant, true)
	time.Sleep(2 * time.Second) // client-go lists again anyway if a watch ends within a second.

	restore()
	c.Delete(t, fx.GrantAll())
	await(t, r, grant, false)
	await(t, r, secretKey("default", "lost-0"), false)
}
