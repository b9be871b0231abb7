package status

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
)

const (
	credential = "Secret/a/aso-credential"
	controller = "spiffe://cluster.local/ns/platform/sa/controller"
)

// newTable returns a table for a folder that has these namespaces, and no other.
func newTable(t testing.TB, capacity int, namespaces ...string) *Table {
	dir, objects := t.TempDir(), []string{fx.GrantAll()}
	for _, name := range namespaces {
		objects = append(objects, fx.Namespace(name))
	}
	fx.Write(t, dir, "objects.yaml", objects...)
	return NewTable(capacity, testenv.Must(resolver.New(testenv.Must(folder.Open([]string{dir}, folder.Options{})), resolver.Config{})))
}

func serve(table *Table, namespace, source, caller string, now time.Time) {
	u := table.touch(namespace, subject{source: source}, 0, now)
	u.recordCaller(caller, now)
	u.recordToken(audience{}, now, now.Add(time.Hour), now)
}

func (u *use) statusAt(now time.Time) *brokerv1.CredentialUse {
	return u.status("", 0, func(string) string { return "" }, now)
}

func TestANamespaceWithManyCredentialsCannotPushOutTheOthers(t *testing.T) {
	const capacity, quiet = 200, 100
	namespaces := []string{"noisy-0", "noisy-1"}
	for i := range quiet {
		namespaces = append(namespaces, fmt.Sprint("quiet-", i))
	}
	table, now := newTable(t, capacity, namespaces...), time.Now()
	for i := range quiet {
		serve(table, fmt.Sprint("quiet-", i), credential, controller, now)
	}
	for i := range 5 * capacity {
		serve(table, fmt.Sprint("noisy-", i%2), fmt.Sprint(i), controller, now.Add(time.Duration(i)*time.Second))
	}
	for i := range quiet {
		if table.find(fmt.Sprint("quiet-", i), credential) == nil {
			t.Fatalf("quiet-%d was forgotten", i)
		}
	}
	total := quiet + len(table.in("noisy-0")) + len(table.in("noisy-1"))
	if newest := table.find("noisy-1", fmt.Sprint(5*capacity-1)); total > capacity || total != table.size || newest == nil {
		t.Errorf("the table has %d uses and counts %d, and the newest is %v", total, table.size, newest)
	}
}

func TestANamespaceKeepsItsMostRecentCredentialsAndCallers(t *testing.T) {
	table, start := NewTable(10*maxPerNamespace, nil), time.Now()
	var now time.Time
	for i := range maxPerNamespace + 1 {
		now = start.Add(time.Duration(i) * time.Second)
		serve(table, "a", fmt.Sprint(i), controller, now)
		serve(table, "a", credential, fmt.Sprint("caller-", i), now)
	}
	if len(table.in("a")) != maxPerNamespace || table.find("a", "1") != nil || table.find("a", "2") == nil {
		t.Errorf("the namespace has %d uses, or lost the wrong ones", len(table.in("a")))
	}
	callers := table.find("a", credential).statusAt(now).GetCallers()
	if len(callers) != maxCallers || callers[0].GetName() != fmt.Sprint("caller-", maxPerNamespace) {
		t.Errorf("the callers are %v", callers)
	}
}

func TestOldUsesAndDeletedNamespacesAreForgotten(t *testing.T) {
	table, start := newTable(t, 100, "idle", "new", "recent"), time.Now()
	serve(table, "idle", credential, controller, start)
	serve(table, "recent", credential, controller, start.Add(retention))
	serve(table, "deleted", credential, controller, start.Add(retention))
	now := start.Add(retention + 2*time.Hour)
	if u := table.find("idle", credential); u != nil && !u.isExpired(now) {
		t.Error("an old use is still shown")
	}
	serve(table, "new", credential, controller, now)
	if table.size != 2 || table.in("recent") == nil || table.in("new") == nil {
		t.Errorf("%d uses are left, want those of recent and new", table.size)
	}
}

func TestACachedTokenForOneScopeDoesNotHideTheRefusalOfAnother(t *testing.T) {
	arm, vault, start := audience{scope: "arm"}, audience{scope: "vault"}, time.Now()
	before, after := start.Add(-time.Minute), start.Add(time.Minute)
	for name, c := range map[string]struct {
		audience  audience
		fetchedAt time.Time
		want      brokerv1.CredentialState
	}{
		"another scope's old token": {arm, before, credstatus.Refused},
		"another scope's new token": {arm, after, credstatus.OK},
		"the same scope's token":    {vault, before, credstatus.OK},
	} {
		var u use
		u.recordFailure(vault, refusal.New(brokerv1.ReasonCloudRefused, "", "refused"), start)
		u.recordToken(c.audience, c.fetchedAt, time.Time{}, after)
		if got := u.statusAt(after).GetState(); got != c.want {
			t.Errorf("after %s the state is %v, want %v", name, got, c.want)
		}
	}
}

func TestConcurrentFirstRequestsAreAllRemembered(t *testing.T) {
	table, now := NewTable(100, nil), time.Now()
	var requests sync.WaitGroup
	for i := range 4 * maxCallers {
		requests.Go(func() { serve(table, "a", fmt.Sprint(i%4), fmt.Sprint("caller-", i), now) })
	}
	requests.Wait()
	for i := range 4 {
		if callers := table.find("a", fmt.Sprint(i)).statusAt(now).GetCallers(); len(callers) != maxCallers {
			t.Errorf("credential %d has the callers %v", i, callers)
		}
	}
}

func TestARepeatedRequestAllocatesNothing(t *testing.T) {
	table, namespace := NewTable(100, nil), fmt.Sprint("tenant-", 1)
	if allocations := testing.AllocsPerRun(100, func() { serve(table, namespace, credential, controller, time.Now()) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// BenchmarkMemory leaves out the credential's name, which is shared with the Reader's object.
func BenchmarkMemory(b *testing.B) {
	const tenants = 20_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		table, before := NewTable(5*tenants, nil), heap()
		for i := range tenants {
			serve(table, fmt.Sprint("tenant-", i), credential, controller, time.Now())
		}
		b.ReportMetric((heap()-before)/tenants, "B/credential")
		runtime.KeepAlive(table)
	}
}
