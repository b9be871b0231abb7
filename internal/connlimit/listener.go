package connlimit

import (
	"net"
	"sync"
	"time"

	"github.com/credbroker/credbroker/internal/limit"
)

// A TLS handshake takes about half a millisecond of CPU, so one address gets a tenth of a core.
const (
	connectionsPerSecond = 200
	connectionBurst      = 500
	longestDelay         = 10 * time.Second
)

// Listen returns a listener whose connections are of type *Conn. Each starts in pool, owned by
// the host that it comes from. A host that connects too often is made to wait.
func Listen(l net.Listener, pool *Pool) net.Listener {
	return &listener{l, pool, limit.NewRate[string](connectionsPerSecond, connectionBurst)}
}

type listener struct {
	net.Listener
	pool *Pool
	rate *limit.Rate[string]
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		host := Host(raw.RemoteAddr().String())
		delay, ok := l.rate.Reserve(host, longestDelay)
		if !ok {
			_ = raw.Close()
			continue
		}
		c := &Conn{Conn: raw, delay: delay, closed: make(chan struct{}), leave: func() {}}
		c.MoveTo(l.pool, host)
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

// Conn is a connection that leaves its pool when it is closed.
type Conn struct {
	net.Conn
	// Expires is when the peer's certificate expires. Set it before MoveTo, or not at all.
	Expires time.Time

	delay     time.Duration // before the first read
	firstRead sync.Once
	closed    chan struct{}

	mu    sync.Mutex // guards leave, which is nil once closed
	leave func()
}

// MoveTo moves c from its current pool to the given pool.
func (c *Conn) MoveTo(pool *Pool, owner string) {
	var evicted *Conn
	c.mu.Lock()
	if c.leave != nil {
		c.leave()
		c.leave, evicted = pool.add(owner, c)
	}
	c.mu.Unlock()
	if evicted != nil {
		_ = evicted.Close()
		if pool.onEvict != nil {
			pool.onEvict()
		}
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	c.firstRead.Do(c.wait)
	return c.Conn.Read(p)
}

func (c *Conn) wait() {
	select {
	case <-time.After(c.delay):
	case <-c.closed:
	}
}

// Close closes the connection, and frees its place in the pool.
func (c *Conn) Close() error {
	c.mu.Lock()
	if c.leave != nil {
		c.leave()
		c.leave = nil
		close(c.closed)
	}
	c.mu.Unlock()
	return c.Conn.Close()
}
