package object

import (
	"slices"

	"k8s.io/apimachinery/pkg/selection"
)

// NamespaceIndex finds the members of a Namespaces without trying every namespace.
type NamespaceIndex struct {
	all     []*Object
	byName  map[string]*Object
	byKey   map[string][]*Object
	byLabel map[Label][]*Object
}

// NewNamespaceIndex indexes Namespace objects.
func NewNamespaceIndex(namespaces []*Object) *NamespaceIndex {
	index := &NamespaceIndex{all: namespaces, byName: map[string]*Object{}, byKey: map[string][]*Object{}, byLabel: map[Label][]*Object{}}
	for _, o := range namespaces {
		index.byName[o.Key.Name] = o
		for _, label := range o.Labels {
			index.byKey[label.Key] = append(index.byKey[label.Key], o)
			index.byLabel[label] = append(index.byLabel[label], o)
		}
	}
	return index
}

// Members returns the indexed namespaces that set has, each once.
func (index *NamespaceIndex) Members(set *Namespaces) []*Object {
	if set.all {
		return slices.Clone(index.all)
	}
	var members []*Object
	for _, name := range set.list {
		if o := index.byName[name]; o != nil {
			members = append(members, o)
		}
	}
	for _, candidates := range index.candidates(set) {
		for _, o := range candidates {
			if !set.Lists(o.Key.Name) && set.Has(o.Key.Name, o) {
				members = append(members, o)
			}
		}
	}
	return members
}

// candidates returns the namespaces that meet the selector's rarest requirement of a label.
func (index *NamespaceIndex) candidates(set *Namespaces) [][]*Object {
	if set.selector == nil {
		return nil
	}
	best, fewest := [][]*Object{index.all}, len(index.all)
	requirements, _ := set.selector.Requirements()
	for _, r := range requirements {
		var lists [][]*Object
		switch r.Operator() {
		case selection.Exists:
			lists = append(lists, index.byKey[r.Key()])
		case selection.Equals, selection.In:
			for value := range r.Values() {
				lists = append(lists, index.byLabel[Label{r.Key(), value}])
			}
		default:
			continue
		}
		count := 0
		for _, list := range lists {
			count += len(list)
		}
		if count < fewest {
			best, fewest = lists, count
		}
	}
	return best
}

// Requirements returns, sorted, the conditions on labels that put a namespace in the set
// without being listed. They are empty for the set of all. ok is false if only the list counts.
func (n *Namespaces) Requirements() (conditions []string, ok bool) {
	if n.selector == nil {
		return nil, n.all
	}
	requirements, _ := n.selector.Requirements()
	for _, r := range requirements {
		conditions = append(conditions, r.String())
	}
	slices.Sort(conditions)
	return conditions, true
}
