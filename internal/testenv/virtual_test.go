package testenv_test

import (
	"sync"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
)

// With plain synctest.Test, this crashes the race detector.
func TestManyTimersMayFireAtOnceInVirtualTime(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		start := time.Now()
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				for range 20_000 {
					<-time.After(0)
				}
				time.Sleep(time.Hour)
			})
		}
		wg.Wait()
		if passed := time.Since(start); passed != time.Hour {
			t.Errorf("%s passed, want an hour", passed)
		}
	})
}
