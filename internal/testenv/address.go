package testenv

import (
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
)

// FreeAddress returns a loopback HOST:PORT that was free a moment ago, for a
// server that cannot take port 0 or must come back on the same port. The port is
// below those that the system hands out, and not one that it returned before.
func FreeAddress(t testing.TB) string {
	t.Helper()
	const first, ports = 12000, 20000
	var err error
	for range 100 {
		// Test processes have nearly the same IDs, so the factor sets them far apart.
		port := first + (os.Getpid()*7919+int(portsTried.Add(1)))%ports
		var l net.Listener
		if l, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			defer l.Close()
			return l.Addr().String()
		}
	}
	t.Fatal(err)
	return ""
}

var portsTried atomic.Int32
