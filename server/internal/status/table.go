// Package status says which credentials work: it remembers what became of each namespace's requests,
// and adds that to the inventory.
//
// It holds no secret, and its size is bounded. Recording a request like an earlier one
// takes no lock and allocates nothing.
package status

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/credbroker/credbroker/resolver"
)

const (
	// retention is how long a use or a caller is remembered after its last request.
	retention = 24 * time.Hour
	// maxPerNamespace is how many credentials are remembered for one namespace.
	maxPerNamespace = 1000
)

// Table holds the uses of every namespace. It is safe for concurrent use.
type Table struct {
	capacity   int
	resolver   *resolver.Resolver
	namespaces sync.Map // from a name to its *list[use], sorted by credential

	mu       sync.Mutex // guards the fields below, and changes to namespaces and its lists
	size     int
	prunedAt time.Time
}

// list is read without a lock, so a change replaces the whole slice.
type list[T any] struct{ items atomic.Pointer[[]*T] }

func (l *list[T]) load() []*T {
	if items := l.items.Load(); items != nil {
		return *items
	}
	return nil
}

// NewTable returns a table of at most capacity uses of r's credentials.
func NewTable(capacity int, r *resolver.Resolver) *Table {
	return &Table{capacity: capacity, resolver: r, prunedAt: time.Now()}
}

// in returns a namespace's uses, which must not be changed.
func (t *Table) in(namespace string) []*use {
	if uses, ok := t.namespaces.Load(namespace); ok {
		return uses.(*list[use]).load()
	}
	return nil
}

// find returns a namespace's use of a credential, or nil.
func (t *Table) find(namespace, credential string) *use {
	uses := t.in(namespace)
	if i, found := search(uses, credential); found {
		return uses[i]
	}
	return nil
}

func search(uses []*use, credential string) (int, bool) {
	return slices.BinarySearchFunc(uses, credential, func(u *use, name string) int { return strings.Compare(u.source, name) })
}

// touch returns a namespace's use of a credential, which it adds if need be, and keeps it from expiring.
func (t *Table) touch(namespace string, s subject, revision uint64, now time.Time) *use {
	u := t.find(namespace, s.source)
	if u == nil || !u.sameAs(s) {
		u = t.add(namespace, s, now)
	}
	u.activeAt.advanceToSecond(now)
	if u.revision.Load() != revision {
		u.revision.Store(revision)
		u.failure.Store(nil)
	}
	return u
}

func (t *Table) add(namespace string, s subject, now time.Time) *use {
	t.mu.Lock()
	defer t.mu.Unlock()
	if u := t.find(namespace, s.source); u != nil && u.sameAs(s) {
		return u
	}
	if t.size >= t.capacity || now.Sub(t.prunedAt) > time.Hour {
		t.prune(now)
	}
	uses := slices.DeleteFunc(slices.Clone(t.in(namespace)), func(u *use) bool { return u.source == s.source })
	if len(uses) == maxPerNamespace {
		oldest := slices.Index(uses, slices.MaxFunc(uses, newestFirst))
		uses = slices.Delete(uses, oldest, oldest+1)
	}
	u := &use{subject: s}
	u.activeAt.advanceToSecond(now)
	i, _ := search(uses, s.source)
	t.replace(namespace, slices.Insert(uses, i, u))
	return u
}

// replace sets a namespace's uses. The caller holds mu.
func (t *Table) replace(namespace string, uses []*use) {
	t.size += len(uses) - len(t.in(namespace))
	if len(uses) == 0 {
		t.namespaces.Delete(namespace)
		return
	}
	// The name may be part of a larger string, such as a token.
	l, _ := t.namespaces.LoadOrStore(strings.Clone(namespace), new(list[use]))
	l.(*list[use]).items.Store(&uses)
}

// prune drops the uses that are past retention, or whose namespace is gone. If the table is
// still nearly full, it drops the oldest uses of the namespaces that have the most, until a
// tenth is free. The caller holds mu.
func (t *Table) prune(now time.Time) {
	type ranked struct {
		use  *use
		rank int // how many newer uses its namespace has
	}
	var current []ranked
	// A namespace that is stopped, or cannot be read, is not gone.
	isGone := func(namespace string) bool {
		life, err := t.resolver.NamespaceLife(context.Background(), namespace)
		return life == 0 && err == nil
	}
	for namespace, uses := range t.namespaces.Range {
		if isGone(namespace.(string)) {
			continue
		}
		for rank, u := range slices.SortedFunc(slices.Values(uses.(*list[use]).load()), newestFirst) {
			if !u.isExpired(now) {
				current = append(current, ranked{u, rank})
			}
		}
	}
	if room := t.capacity * 9 / 10; len(current) > room {
		slices.SortFunc(current, func(a, b ranked) int { return cmp.Or(a.rank-b.rank, newestFirst(a.use, b.use)) })
		current = current[:room]
	}
	t.prunedAt = now
	if len(current) == t.size {
		return
	}

	keep := make(map[*use]bool, len(current))
	for _, r := range current {
		keep[r.use] = true
	}
	for namespace, uses := range t.namespaces.Range {
		t.replace(namespace.(string), slices.DeleteFunc(slices.Clone(uses.(*list[use]).load()), func(u *use) bool { return !keep[u] }))
	}
}

func newestFirst(a, b *use) int { return cmp.Compare(b.activeAt.Load(), a.activeAt.Load()) }
