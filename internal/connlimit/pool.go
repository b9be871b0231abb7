// Package connlimit bounds a server's connections and what they send before they authenticate, and shares that fairly.
//
// A full pool never refuses a new connection, since idle ones could then lock everybody
// out. It closes the oldest connection of the owner that has the most.
package connlimit

import (
	"container/list"
	"sync"
	"syscall"
	"time"

	"github.com/credbroker/credbroker/internal/limit"
)

// Pool is a bounded set of connections, each with an owner. It is safe for concurrent use.
type Pool struct {
	capacity int
	onEvict  func()
	arrivals *limit.Rate[string] // by host, on all of the pool's listeners

	mu     sync.Mutex            // guards the fields below
	owners map[string]*list.List // a *Conn for each place, the oldest first
	total  int
}

// NewPool returns a pool of at most capacity places, of which one owner may have half.
// It also stays within filePercent of the process's limit on open files. onEvict, if
// not nil, is called for each connection that it closes.
func NewPool(capacity, filePercent int, onEvict func()) *Pool {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err == nil {
		capacity = int(min(uint64(capacity), files.Cur/100*uint64(filePercent)))
	}
	return &Pool{capacity: max(capacity, 2), onEvict: onEvict, arrivals: limit.NewRate[string](connectionsPerSecond, connectionBurst), owners: map[string]*list.List{}}
}

// FirstExpiry returns the earliest Expires that is set among the connections, or zero.
func (p *Pool) FirstExpiry() (first time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conns := range p.owners {
		for element := conns.Front(); element != nil; element = element.Next() {
			if expires := element.Value.(*Conn).Expires; !expires.IsZero() && (first.IsZero() || expires.Before(first)) {
				first = expires
			}
		}
	}
	return first
}

// add gives c a place, and returns the function that frees it, and the connection
// that the caller must close to make room, if any.
func (p *Pool) add(owner string, c *Conn) (remove func(), evicted *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.owners[owner]
	if conns == nil {
		conns = list.New()
		p.owners[owner] = conns
	}
	element := conns.PushBack(c)
	p.total++

	largest := owner
	if conns.Len() <= p.capacity/2 {
		if p.total <= p.capacity {
			return p.remover(owner, element), nil
		}
		largest = p.largestOwner(element)
	}
	oldest := p.owners[largest].Front()
	evicted = oldest.Value.(*Conn)
	p.remove(largest, oldest)
	return p.remover(owner, element), evicted
}

// largestOwner skips an owner whose only connection is the newest.
func (p *Pool) largestOwner(newest *list.Element) (largest string) {
	most := 0
	for owner, conns := range p.owners {
		if conns.Len() > most && conns.Front() != newest {
			largest, most = owner, conns.Len()
		}
	}
	return largest
}

func (p *Pool) remover(owner string, element *list.Element) func() {
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.remove(owner, element)
	}
}

func (p *Pool) remove(owner string, element *list.Element) {
	if element.Value == nil { // It was evicted.
		return
	}
	element.Value = nil
	conns := p.owners[owner]
	conns.Remove(element)
	if conns.Len() == 0 {
		delete(p.owners, owner)
	}
	p.total--
}
