package server

import (
	"net"
	"runtime"
)

// coalescing makes replies that are ready together share a write, which is the
// dearest step of a request. gRPC flushes each reply of over 1,000 bytes by itself,
// before the handlers that one audit write released have all had their turn. Yielding
// gives them that turn, and their replies then go out as one.
type coalescing struct{ net.Conn }

func (c coalescing) Write(p []byte) (int, error) {
	runtime.Gosched()
	return c.Conn.Write(p)
}
