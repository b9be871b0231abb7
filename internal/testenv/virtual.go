package testenv

import (
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
)

// InVirtualTime is synctest.Test, made safe under the race detector. The test must
// not be parallel.
//
// A bubble's timers share one race context, and the detector crashes when two threads
// fire them at once (golang/go#78156). So it gets one thread, on which it still finds
// races, since it goes by what synchronizes and not by what overlaps.
func InVirtualTime(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	synctest.Test(t, test) //nolint:forbidigo // This is its one caller.
}
