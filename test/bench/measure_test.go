// Package bench_test measures the real binary, as its own process on loopback, with
// mTLS, grants, metrics and audit all on. Run it with make bench.
//
// Single runs on a shared machine differ by 2x, so whatever is compared takes turns
// in short rounds, and a ratio is the median of the rounds' ratios.
package bench_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
)

var rounds = flag.Int("rounds", 45, "how many turns each contender gets")

const (
	roundLength = 200 * time.Millisecond
	callers     = 64
	connections = 4
)

// request makes a caller's nth request.
type request func(caller, n int) error

// load keeps callers busy for d, and returns how long each request took, sorted.
func load(b *testing.B, callers int, d time.Duration, do request) []time.Duration {
	each := make([][]time.Duration, callers)
	var wg sync.WaitGroup
	end := time.Now().Add(d)
	for caller := range callers {
		wg.Go(func() {
			// Callers start far apart, so that together they cover every tenant.
			for n, start := caller*997+int(end.UnixMilli()%2000), time.Now(); start.Before(end); n++ {
				if err := do(caller, n); err != nil {
					b.Error(err)
					return
				}
				now := time.Now()
				each[caller], start = append(each[caller], now.Sub(start)), now
			}
		})
	}
	wg.Wait()
	if b.Failed() {
		b.FailNow()
	}
	return slices.Sorted(slices.Values(slices.Concat(each...)))
}

// micros returns a percentile of sorted durations.
func micros(sorted []time.Duration, percentile int) float64 {
	return float64(sorted[(len(sorted)-1)*percentile/100]) / float64(time.Microsecond)
}

// series is one figure from each round.
type series []float64

func (s series) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s series) over(other series) float64 {
	ratios := make(series, len(s))
	for i := range s {
		ratios[i] = s[i] / other[i]
	}
	return ratios.median()
}

// cpuTime is what a process, and its children that have ended, have used so far. It is 0 except on Linux.
func cpuTime(p *testenv.Process) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID()))
	for _, thread := range threads {
		stats, _ := os.ReadFile(thread)
		first, _, _ := strings.Cut(string(stats), " ")
		ns, _ := strconv.ParseInt(first, 10, 64)
		total += time.Duration(ns)
	}
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if fields := strings.Fields(string(stat)); len(fields) > 16 {
		user, _ := strconv.Atoi(fields[15])
		system, _ := strconv.Atoi(fields[16])
		total += time.Duration(user+system) * 10 * time.Millisecond
	}
	return total
}

// inParallel does n jobs, so many at a time.
func inParallel(b *testing.B, n, workers int, do func(i int) error) {
	var wg sync.WaitGroup
	for first := range workers {
		wg.Go(func() {
			for i := first; i < n; i += workers {
				if err := do(i); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	if b.Failed() {
		b.FailNow()
	}
}
