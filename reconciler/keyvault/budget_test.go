package keyvault

import (
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
)

func TestABacklogIsSpreadOverTheLimitAndDelaysNobodyElse(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		all := newBudgets()
		busy := all.of(&brokerv1.Identity{SubscriptionId: "sub", ClientId: "busy"})
		for range writeBurst + 10*writesPerSecond - 1 {
			new(turn).await(busy, true)
		}
		var last turn
		if wait := last.await(all.of(&brokerv1.Identity{SubscriptionId: "SUB", ClientId: "busy"}), true); wait != 10*time.Second {
			t.Errorf("the last in line waits %v", wait)
		}
		if wait := new(turn).await(busy, false); wait != 0 {
			t.Errorf("a read waits %v behind writes", wait)
		}
		if wait := new(turn).await(all.of(&brokerv1.Identity{SubscriptionId: "sub", ClientId: "other"}), true); wait != 0 {
			t.Errorf("another identity waits %v", wait)
		}

		time.Sleep(4 * time.Second)
		if wait := last.await(busy, true); wait != 6*time.Second {
			t.Errorf("coming early changed the wait to %v", wait)
		}
		time.Sleep(6 * time.Second)
		if wait := last.await(busy, true); wait != 0 {
			t.Errorf("its turn has come, but it waits %v", wait)
		}
	})
}

func TestNoTurnStartsWhileCallsAreWaiting(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		b := newBudgets().of(&brokerv1.Identity{})
		for range readBurst + workers {
			b.reads.calls.Reserve()
		}
		var next turn
		if next.await(b, true) == 0 || !b.scarce() {
			t.Error("a worker would have to wait for a read")
		}
		time.Sleep(10 * time.Second)
		if next.await(b, true) != 0 || b.scarce() {
			t.Error("the budget has not recovered")
		}
	})
}

func TestAStalledCacheIsNotPolledHotly(t *testing.T) {
	var m memo
	tries := 0
	for waited := time.Duration(0); waited < 10*time.Minute; tries++ {
		waited += m.awaitCache()
	}
	if tries < 10 || tries > 20 {
		t.Errorf("%d tries in ten minutes", tries)
	}
}
