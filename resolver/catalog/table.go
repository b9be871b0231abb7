package catalog

import "github.com/credbroker/credbroker/resolver/object"

// table maps keys to values, and stores each kind's name only once. The zero value is
// empty and ready.
type table[V any] map[string]map[namespacedName]V

type namespacedName struct{ namespace, name string }

func nameOf(key object.Key) namespacedName { return namespacedName{key.Namespace, key.Name} }

func (t table[V]) get(key object.Key) V { return t[key.Kind][nameOf(key)] }

func (t table[V]) delete(key object.Key) { delete(t[key.Kind], nameOf(key)) }

func (t *table[V]) set(key object.Key, value V) {
	if *t == nil {
		*t = table[V]{}
	}
	if (*t)[key.Kind] == nil {
		(*t)[key.Kind] = map[namespacedName]V{}
	}
	(*t)[key.Kind][nameOf(key)] = value
}

// emptyLike returns a table with room for as many entries as t has.
func (t table[V]) emptyLike() table[V] {
	empty := table[V]{}
	for kind, entries := range t {
		empty[kind] = make(map[namespacedName]V, len(entries))
	}
	return empty
}
