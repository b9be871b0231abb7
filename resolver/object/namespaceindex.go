package object

import (
	"iter"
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

// IsOf reports whether the index was made from these very objects.
func (index *NamespaceIndex) IsOf(namespaces []*Object) bool {
	return slices.Equal(index.all, namespaces)
}

// Common yields the indexed namespaces that are in every set, each once. It tries only the members
// of the smallest set.
func (index *NamespaceIndex) Common(sets ...*Namespaces) iter.Seq[*Object] {
	smallest, selected, fewest := &Namespaces{}, [][]*Object{index.all}, len(index.all)
	for _, set := range sets {
		if candidates, count := index.candidates(set); !set.all && len(set.list)+count < fewest {
			smallest, selected, fewest = set, candidates, len(set.list)+count
		}
	}
	return func(yield func(*Object) bool) {
		offer := func(o *Object) bool {
			return slices.ContainsFunc(sets, func(set *Namespaces) bool { return !set.Has(o.Key.Name, o) }) || yield(o)
		}
		for _, name := range smallest.list {
			if o := index.byName[name]; o != nil && !offer(o) {
				return
			}
		}
		for _, candidates := range selected {
			for _, o := range candidates {
				if !smallest.Lists(o.Key.Name) && !offer(o) {
					return
				}
			}
		}
	}
}

// candidates returns the namespaces that meet the selector's rarest requirement of a label, and their number.
func (index *NamespaceIndex) candidates(set *Namespaces) (best [][]*Object, fewest int) {
	if set.selector == nil {
		return nil, 0
	}
	best, fewest = [][]*Object{index.all}, len(index.all)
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
	return best, fewest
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
