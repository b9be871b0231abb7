package kube

import (
	"runtime"
	"testing"
)

func TestDiscardedSecretsForceACollectionOnlyInProportionToTheHeap(t *testing.T) {
	live := make([]byte, 256<<20) // Its pages are never touched.
	runtime.GC()
	for discarded, want := range map[int64]uint32{8 << 20: 0, 1 << 30: 1} {
		var r Reader
		var before, after runtime.MemStats
		r.discarded.Store(discarded)
		runtime.ReadMemStats(&before)
		r.releaseMemory()
		runtime.ReadMemStats(&after)
		if got := after.NumForcedGC - before.NumForcedGC; got != want {
			t.Errorf("%d MiB forced %d collections", discarded>>20, got)
		}
	}
	runtime.KeepAlive(live)
}
