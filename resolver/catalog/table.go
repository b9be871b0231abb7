package catalog

import "github.com/credbroker/credbroker/resolver/object"

// table maps queries to values, and stores each kind's name only once. The zero value is
// empty and ready.
type table[V any] map[section]map[entry]V

type section struct {
	index object.Index
	kind  string
}

type entry struct{ scope, value string }

func (t table[V]) get(q object.Query) V { return t[section{q.Index, q.Kind}][entry{q.Scope, q.Value}] }

func (t table[V]) delete(q object.Query) {
	delete(t[section{q.Index, q.Kind}], entry{q.Scope, q.Value})
}

func (t *table[V]) set(q object.Query, value V) {
	if *t == nil {
		*t = table[V]{}
	}
	s := section{q.Index, q.Kind}
	if (*t)[s] == nil {
		(*t)[s] = map[entry]V{}
	}
	(*t)[s][entry{q.Scope, q.Value}] = value
}

// emptyLike returns a table with room for as many entries as t has.
func (t table[V]) emptyLike() table[V] {
	empty := table[V]{}
	for s, entries := range t {
		empty[s] = make(map[entry]V, len(entries))
	}
	return empty
}
