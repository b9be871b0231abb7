package main

import (
	"os"
	"runtime"
)

// reserveHeap makes the collector run as if the heap held 32 MiB more, until release
// is called. With a small heap it would otherwise run every few hundred requests,
// and a high GOGC would multiply a large one. The reserve is never touched, so it
// takes no memory itself.
func reserveHeap() (release func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	reserve := make([]byte, 32<<20)
	return func() { runtime.KeepAlive(reserve) }
}
