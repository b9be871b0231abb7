package throttle

import (
	"sync"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
)

const publicARM, chinaARM = "https://management.core.windows.net/", "https://management.core.chinacloudapi.cn/"

var busy = &brokerv1.Identity{SubscriptionId: "sub", ClientId: "busy"}

// awaitTurn waits as an object in the work queue does, and returns how long that took.
func awaitTurn(b Budget, write bool) time.Duration {
	var turn Turn
	start := time.Now()
	for delay := turn.Delay(b, write); delay > 0; delay = turn.Delay(b, write) {
		time.Sleep(delay)
	}
	return time.Since(start)
}

func startBacklog(b Budget, write bool, objects int) *sync.WaitGroup {
	var backlog sync.WaitGroup
	for range objects {
		backlog.Go(func() { awaitTurn(b, write) })
	}
	return &backlog
}

func TestABacklogRunsAtTheLimitAndBarelyDelaysOthers(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		all, start := NewBudgets(nil), time.Now()
		backlog := startBacklog(all.For("a", busy, publicARM), true, int(all.public.writes.burst)+1000)
		time.Sleep(time.Second)
		if wait := awaitTurn(all.For("a", busy, publicARM), false); wait != 0 {
			t.Errorf("a read waits %v behind writes", wait)
		}
		if wait := awaitTurn(all.For("a", &brokerv1.Identity{SubscriptionId: "sub", ClientId: "other"}, publicARM), true); wait != 0 {
			t.Errorf("another identity waits %v", wait)
		}
		if wait := awaitTurn(all.For("b", &brokerv1.Identity{SubscriptionId: "SUB", ClientId: "busy"}, publicARM), true); wait == 0 || wait > 3*time.Second {
			t.Errorf("another namespace with the same identity waits %v", wait)
		}
		backlog.Wait()
		if took := time.Since(start); took < 100*time.Second || took > 102*time.Second {
			t.Errorf("1,000 writes at 10 a second took %v", took)
		}
	})
}

func TestChinaStaysWithinItsHourlyLimits(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		for write, perHour := range map[bool]int{true: 1200, false: 12_000} {
			b, start := NewBudgets(nil).For("a", busy, chinaARM), time.Now()
			for range perHour {
				awaitTurn(b, write)
			}
			if took := time.Since(start); took < time.Hour || took > 62*time.Minute {
				t.Errorf("%d turns took %v", perHour, took)
			}
		}
	})
}

func TestNoTurnStartsWhileCallsAreWaiting(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		b := NewBudgets(nil).For("a", busy, publicARM)
		b.reads.calls.Spend(b.principal, 2*int(b.reads.burst))
		var next Turn
		if next.Delay(b, true) == 0 || !b.LowOnReads() {
			t.Error("a worker would have to wait for a read")
		}
		time.Sleep(20 * time.Second)
		if next.Delay(b, true) != 0 || b.LowOnReads() {
			t.Error("the budget has not recovered")
		}
	})
}
