package testenv

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"testing"
)

// Memory returns the process's resident size, now and at its peak, in MiB.
func (p *Process) Memory(t testing.TB) (now, peak float64) {
	t.Helper()
	return p.size(t, "VmRSS"), p.size(t, "VmHWM")
}

// OwnMemory returns the resident MiB without the program's file, which all its processes on a node share.
func (p *Process) OwnMemory(t testing.TB) float64 {
	t.Helper()
	return p.size(t, "RssAnon")
}

func (p *Process) size(t testing.TB, field string) float64 {
	t.Helper()
	if p.ended() {
		t.Fatalf("%s has ended", p.cmd.Path)
	}
	if runtime.GOOS != "linux" {
		t.Skip("memory is measured on Linux only")
	}
	status := Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID())))
	return Must(strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)) / 1024
}
