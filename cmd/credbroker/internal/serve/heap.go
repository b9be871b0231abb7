package serve

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// startingGCPercent applies while the objects are first read, which makes much garbage.
const startingGCPercent = 50

// setGCPercent leaves an operator's GOGC alone.
func setGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// gcPercent lets a small heap grow to 96 MiB between collections, and a large one by 48 MiB, within
// 10% to 25% of its size. No fixed GOGC suits every size: at 100 a small broker collects every few
// hundred requests, and a large one doubles its memory.
func gcPercent(live uint64) int {
	toGoal, largeGrowth := int(100*(96<<20)/live)-100, int(100*(48<<20)/live)
	return min(max(toGoal, min(largeGrowth, 25), 10), 400)
}

// paceCollector keeps GOGC at gcPercent from when the broker is first ready until ctx ends.
func paceCollector(ctx context.Context, ready func(context.Context) error) error {
	// What GOGC is a percentage of.
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	for tick, current := time.Tick(250*time.Millisecond), 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		if current == 0 && ready(ctx) != nil {
			continue
		}
		metrics.Read(live)
		if percent := gcPercent(1 + live[0].Value.Uint64() + live[1].Value.Uint64() + live[2].Value.Uint64()); percent != current {
			current = percent
			setGCPercent(percent) // It stops the world for a moment.
		}
	}
}
