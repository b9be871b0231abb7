package limit

import (
	"context"
	"sync"
)

// Semaphore has the same number of slots for each key, and serves a key's waiters in
// order.
type Semaphore struct {
	slots int

	mu      sync.Mutex // guards entries, and each entry's users
	entries map[string]*entry
}

type entry struct {
	taken chan struct{}
	users int // how many callers hold a slot or wait for a slot
}

// NewSemaphore returns a Semaphore with this many slots for each key.
func NewSemaphore(slots int) *Semaphore {
	return &Semaphore{slots: slots, entries: map[string]*entry{}}
}

// Acquire waits for one of key's slots, or until ctx ends. Call release once.
func (s *Semaphore) Acquire(ctx context.Context, key string) (release func(), err error) {
	e := s.join(key)
	select {
	case e.taken <- struct{}{}:
		return s.releaser(key, e), nil
	case <-ctx.Done():
		s.leave(key, e)
		return nil, ctx.Err()
	}
}

// TryAcquire is Acquire, but returns false if it would have to wait.
func (s *Semaphore) TryAcquire(key string) (release func(), ok bool) {
	e := s.join(key)
	select {
	case e.taken <- struct{}{}:
		return s.releaser(key, e), true
	default:
		s.leave(key, e)
		return nil, false
	}
}

func (s *Semaphore) releaser(key string, e *entry) func() {
	return func() {
		<-e.taken
		s.leave(key, e)
	}
}

func (s *Semaphore) join(key string) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[key]
	if e == nil {
		e = &entry{taken: make(chan struct{}, s.slots)}
		s.entries[key] = e
	}
	e.users++
	return e
}

func (s *Semaphore) leave(key string, e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.users--
	if e.users == 0 {
		delete(s.entries, key)
	}
}
