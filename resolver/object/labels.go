package object

import (
	"slices"
	"strings"
)

// Label is one label of a Namespace.
type Label struct{ Key, Value string }

// Labels is sorted by key. It takes a tenth of the memory of a map with one entry.
type Labels []Label

func newLabels(set map[string]string) Labels {
	list := make(Labels, 0, len(set))
	for key, value := range set {
		list = append(list, Label{key, value})
	}
	slices.SortFunc(list, func(a, b Label) int { return strings.Compare(a.Key, b.Key) })
	return list
}

// Lookup implements labels.Labels.
func (l Labels) Lookup(key string) (value string, found bool) {
	i, found := slices.BinarySearchFunc(l, key, func(label Label, key string) int { return strings.Compare(label.Key, key) })
	if !found {
		return "", false
	}
	return l[i].Value, true
}

// Has implements labels.Labels.
func (l Labels) Has(key string) bool {
	_, found := l.Lookup(key)
	return found
}

// Get implements labels.Labels.
func (l Labels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}
