package cloud

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
)

func taking(d time.Duration) func(context.Context) error {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

func TestSlowSignaturesTakeAQuarterOfACPUAndDelayAnotherKeyByOneAtMost(t *testing.T) {
	const signatures, slow = 16, 100 * time.Millisecond
	testenv.InVirtualTime(t, func(t *testing.T) {
		l, start := NewSigningLimiter(), time.Now()
		var calls sync.WaitGroup
		for range signatures {
			calls.Go(func() { testenv.NoError(t, l.Do(t.Context(), "large keys", taking(slow))) })
		}
		synctest.Wait()
		for range 100 {
			testenv.NoError(t, l.Do(t.Context(), "usual keys", taking(0)))
		}
		if waited := time.Since(start); waited > 2*slow {
			t.Errorf("100 quick signatures took %v", waited)
		}
		calls.Wait()
		if took := time.Since(start); took < 4*slow*(signatures-1) {
			t.Errorf("%v of signing was done in %v", signatures*slow, took)
		}
	})
}

func TestSigningLeavesMostCPUsFree(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		l := NewSigningLimiter()
		var calls sync.WaitGroup
		var started atomic.Int64
		for i := range runtime.GOMAXPROCS(0) + 1 {
			calls.Go(func() {
				testenv.NoError(t, l.Do(t.Context(), fmt.Sprint(i), func(context.Context) error {
					started.Add(1)
					time.Sleep(time.Second)
					return nil
				}))
			})
		}
		synctest.Wait()
		if got, want := int(started.Load()), max(runtime.GOMAXPROCS(0)/4, 1); got != want {
			t.Errorf("%d signatures at once, want %d", got, want)
		}
		calls.Wait()
	})
}

func TestAKeyWithTooManyWaitingCallsIsRefusedAtOnceAndLeavesNothingBehind(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		l := newCloudLimiter("STS")
		ctx, cancel := context.WithCancel(t.Context())
		var calls sync.WaitGroup
		for range maxCallsInProgress {
			calls.Go(func() { _ = l.Do(ctx, "a", taking(time.Second)) })
		}
		synctest.Wait()
		testenv.WantMentions(t, fmt.Sprint(l.Do(ctx, "a", taking(0))), "a is at its limit of 2500 waiting calls to STS")
		testenv.NoError(t, l.Do(ctx, "b", taking(0)))
		cancel()
		calls.Wait()
		synctest.Wait()
		if _, calls := l.calls.Held("a"); calls != 0 {
			t.Errorf("%d calls are still counted", calls)
		}
		start := time.Now()
		for range callsPerKey {
			calls.Go(func() { testenv.NoError(t, l.Do(t.Context(), "a", taking(time.Second))) })
		}
		calls.Wait()
		if took := time.Since(start); took >= 2*time.Second {
			t.Errorf("some of the key's slots are still taken: its calls took %v", took)
		}
	})
}

// A precondition can wait for a tenant's certificate to be opened.
func TestASlowPreconditionHoldsUpNoOtherKeysSignature(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		l, start := NewSigningLimiter(), time.Now()
		var calls sync.WaitGroup
		defer calls.Wait()
		for i := range runtime.GOMAXPROCS(0) {
			calls.Go(func() {
				testenv.NoError(t, l.Do(WithPrecondition(t.Context(), taking(callTimeout)), strconv.Itoa(i), taking(0)))
			})
		}
		synctest.Wait()
		testenv.NoError(t, l.Do(t.Context(), "another", taking(0)))
		if waited := time.Since(start); waited > time.Second {
			t.Errorf("it waited %v", waited)
		}
	})
}
