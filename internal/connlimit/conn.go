package connlimit

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// Conn is a connection that leaves its pool when it is closed.
type Conn struct {
	net.Conn
	// Expires is when the peer's certificate expires. Set it before MoveTo, or not at all.
	Expires time.Time

	delay     time.Duration // before the first read
	firstRead sync.Once
	closed    chan struct{}

	mu          sync.Mutex // guards the fields below
	pool        *Pool      // nil once closed
	owner       string
	places      []func() // each gives one back
	requestSize int
	moved       bool
}

// MoveTo moves an authenticated connection to another pool, where it takes one place whatever it sends.
func (c *Conn) MoveTo(pool *Pool, owner string) {
	c.mu.Lock()
	if c.pool != nil {
		c.leave()
		c.pool, c.owner, c.requestSize, c.moved = pool, owner, 0, true
	}
	c.mu.Unlock()
	c.count(0)
}

// count takes the places for n more bytes, and closes the connections that make room. c may be one of them.
func (c *Conn) count(n int) {
	var evicted []*Conn
	c.mu.Lock()
	if !c.moved {
		c.requestSize += n
	}
	pool := c.pool
	for pool != nil && len(c.places) <= c.requestSize/bytesPerPlace {
		leave, other := pool.add(c.owner, c)
		c.places = append(c.places, leave)
		if other != nil {
			evicted = append(evicted, other)
		}
	}
	c.mu.Unlock()
	for _, other := range evicted {
		if other.Close() == nil && pool.onEvict != nil {
			pool.onEvict()
		}
	}
}

// ConnState tells a connection where an HTTP request ends. It keeps the places of its largest
// request, as it keeps the buffers.
func ConnState(conn net.Conn, state http.ConnState) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	if c, ok := conn.(*Conn); ok && state == http.StateIdle {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.requestSize = 0
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	c.firstRead.Do(c.wait)
	n, err := c.Conn.Read(p)
	c.count(n)
	return n, err
}

func (c *Conn) wait() {
	select {
	case <-time.After(c.delay):
	case <-c.closed:
	}
}

// Close closes the connection, and frees its places in the pool.
func (c *Conn) Close() error {
	c.mu.Lock()
	if c.pool != nil {
		c.leave()
		c.pool = nil
		close(c.closed)
	}
	c.mu.Unlock()
	return c.Conn.Close()
}

func (c *Conn) leave() {
	for _, giveBack := range c.places {
		giveBack()
	}
	c.places = nil
}
