package connlimit

import (
	"net"
	"time"
)

// A TLS handshake takes about half a millisecond of CPU, so one address gets a tenth of a core.
const (
	connectionsPerSecond = 200
	connectionBurst      = 500
	// longestDelay lets fewer connections wait than one address has places, or none would be served.
	longestDelay = 4 * time.Second
)

// bytesPerPlace is how much of a request takes another place in the pool. Buffers make a connection
// hold several times the bytes that it has sent.
const bytesPerPlace = 8 << 10

// Listen returns a listener whose connections are of type *Conn. Each starts in pool, owned by
// the host that it comes from, and takes more places there as its request grows. A host that
// connects too often is made to wait. Serve HTTP on it with httpserve.Until.
func Listen(l net.Listener, pool *Pool) net.Listener {
	return &listener{l, pool}
}

type listener struct {
	net.Listener
	pool *Pool
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		host := Host(raw.RemoteAddr().String())
		delay, ok := l.pool.arrivals.Reserve(host, longestDelay)
		if !ok {
			_ = raw.Close()
			continue
		}
		c := &Conn{Conn: raw, delay: delay, closed: make(chan struct{}), pool: l.pool, owner: host}
		c.count(0)
		return c, nil
	}
}

// Host returns an address without its port.
func Host(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}
