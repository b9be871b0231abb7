package catalog

import (
	"slices"
	"sync/atomic"

	"github.com/credbroker/credbroker/resolver/object"
)

// maxShortList is the largest capacity of a list that every removal copies.
const maxShortList = 64

// lists holds the answer to each query. A list that has been shared is never overwritten. One caller
// can have a grant for each tenant, so a long list is copied only if it has been shared.
type lists struct {
	table[[]*object.Object]
	shared table[*atomic.Bool] // for each long list
}

// share may be called concurrently.
func (l *lists) share(q object.Query) []*object.Object {
	list := l.get(q)
	if cap(list) > maxShortList {
		l.shared.get(q).Store(true)
	}
	return list
}

func (l *lists) add(q object.Query, o *object.Object) { l.put(q, append(l.get(q), o)) }

// remove reports whether o was in q's list.
func (l *lists) remove(q object.Query, o *object.Object) bool {
	list := l.get(q)
	switch i := slices.Index(list, o); {
	case i < 0:
		return false
	case len(list) == 1:
		l.delete(q)
		l.shared.delete(q)
	case cap(list) > maxShortList && !l.shared.get(q).Swap(false):
		l.put(q, slices.Delete(list, i, i+1))
	default:
		l.put(q, slices.Concat(list[:i], list[i+1:]))
	}
	return true
}

func (l *lists) put(q object.Query, list []*object.Object) {
	l.set(q, list)
	if cap(list) > maxShortList && l.shared.get(q) == nil {
		l.shared.set(q, new(atomic.Bool))
	}
}
