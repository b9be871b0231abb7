package object

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// retryInterval is how long a temporary problem is remembered. Without it, each waiting
// request would run into the same time-out in turn.
const retryInterval = 10 * time.Second

// lazy is one interpretation of a Secret, parsed on first use. It is small, since most are
// never used.
type lazy[T any] struct {
	parsing sync.Mutex
	last    atomic.Pointer[parsed[T]]
}

type parsed[T any] struct {
	value    T
	problems Problems
	retryAt  *time.Time // nil unless a problem is temporary
}

func (p *parsed[T]) isCurrent() bool {
	return p != nil && (p.retryAt == nil || time.Now().Before(*p.retryAt))
}

// isDone reports whether get will never parse again.
func (l *lazy[T]) isDone() bool {
	p := l.last.Load()
	return p != nil && p.retryAt == nil
}

func (l *lazy[T]) get(s *Secret, parse func(*Secret, *Problems) T) (T, Problems) {
	if p := l.last.Load(); p.isCurrent() {
		return p.value, p.problems
	}
	l.parsing.Lock()
	defer l.parsing.Unlock()
	if p := l.last.Load(); p.isCurrent() {
		return p.value, p.problems
	}
	p := &parsed[T]{}
	p.value = parse(s, &p.problems)
	if slices.ContainsFunc(p.problems, func(problem Problem) bool { return problem.Temporary }) {
		p.retryAt = new(time.Now().Add(retryInterval))
	}
	l.last.Store(p)
	return p.value, p.problems
}
