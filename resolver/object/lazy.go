package object

import "sync/atomic"

// lazy is one interpretation of a Secret, parsed on first use. It is small, since most are
// never used.
type lazy[T any] struct{ kept atomic.Pointer[parsed[T]] }

type parsed[T any] struct {
	value    T
	problems Problems
}

func (l *lazy[T]) get(s *Secret, parse func(*Secret, *Problems) T) (T, Problems) {
	p := l.kept.Load()
	if p == nil {
		p = new(parsed[T])
		p.value = parse(s, &p.problems)
		l.kept.Store(p)
	}
	return p.value, p.problems
}
