package keyvault

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// seats limits how many workers may be busy with the same thing. No worker waits
// for a seat: its object stands in line, and is woken when one comes free.
type seats struct {
	each int
	wake func(types.NamespacedName)

	mu   sync.Mutex // guards rows
	rows map[string]*row
}

type row struct {
	taken int
	line  []types.NamespacedName
}

func newSeats(each int, wake func(types.NamespacedName)) *seats {
	return &seats{each: each, wake: wake, rows: map[string]*row{}}
}

// take reports whether there was a seat, which the caller must then leave.
func (s *seats) take(key string, object types.NamespacedName) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rows[key]
	if r == nil {
		r = &row{}
		s.rows[key] = r
	}
	if r.taken < s.each {
		r.taken++
		return true
	}
	if !slices.Contains(r.line, object) {
		r.line = append(r.line, object)
	}
	return false
}

func (s *seats) leave(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rows[key]
	r.taken--
	if len(r.line) > 0 {
		s.wake(r.line[0])
		r.line = r.line[1:]
	}
	if r.taken == 0 && len(r.line) == 0 {
		delete(s.rows, key)
	}
}
