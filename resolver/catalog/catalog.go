// Package catalog indexes objects for lookup by requests, and tells watchers when an
// object that they read changes.
package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/credbroker/credbroker/resolver/object"
)

// View is the set of objects that one request reads. An error never means absence: a View that
// cannot be sure returns an error, and the request is refused.
type View interface {
	// Get returns the object, or nil if it certainly does not exist.
	Get(ctx context.Context, key object.Key) (*object.Object, error)
	// Find returns the objects that match a query. The slice is shared.
	Find(ctx context.Context, q object.Query) ([]*object.Object, error)
	// IsSource reports whether a role, valid or not, names key as its source.
	IsSource(ctx context.Context, key object.Key) (bool, error)
	// List returns the objects of a kind, or with "" of every kind, sorted.
	List(ctx context.Context, kind string) ([]*object.Object, error)
}

// Catalog is a View in memory. The zero value is empty and ready.
type Catalog struct {
	mu      sync.RWMutex // guards the fields below
	objects table[*object.Object]
	indexed table[[]*object.Object] // items are never overwritten, since Find shares the slices
	sources table[int]              // how many roles name each source
}

// GrowLike makes room for as many objects as other has, in a Catalog that is still empty.
func (c *Catalog) GrowLike(other *Catalog) {
	other.mu.RLock()
	defer other.mu.RUnlock()
	c.objects, c.indexed = other.objects.emptyLike(), other.indexed.emptyLike()
}

// Len returns the number of objects.
func (c *Catalog) Len() (count int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, objects := range c.objects {
		count += len(objects)
	}
	return count
}

// Set puts o under key, or removes what is there if o is nil. It returns the queries
// whose answers changed, for Watchers.Notify.
func (c *Catalog) Set(key object.Key, o *object.Object) []object.Query {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, changed := c.objects.get(key.Query()), []object.Query{key.Query()}
	if old == o {
		return nil
	}
	// Adding first keeps a source's count above zero across an edit of its role,
	// which would otherwise wake every stream on that source.
	c.objects.delete(key.Query())
	if o != nil {
		c.objects.set(key.Query(), o)
		changed = c.index(o, changed)
	}
	if old != nil {
		changed = c.unindex(old, changed)
	}
	return changed
}

func (c *Catalog) index(o *object.Object, changed []object.Query) []object.Query {
	for _, q := range o.Queries(func(q object.Query) int { return len(c.indexed.get(q)) }) {
		c.indexed.set(q, append(c.indexed.get(q), o))
		changed = append(changed, q)
	}
	if key, ok := o.Source(); ok {
		source := key.Query()
		c.sources.set(source, c.sources.get(source)+1)
		if c.sources.get(source) == 1 {
			changed = append(changed, source)
		}
	}
	return changed
}

func (c *Catalog) unindex(o *object.Object, changed []object.Query) []object.Query {
	for _, q := range o.PossibleQueries() {
		list := c.indexed.get(q)
		i := slices.Index(list, o)
		if i < 0 {
			continue
		}
		if len(list) == 1 {
			c.indexed.delete(q)
		} else {
			c.indexed.set(q, slices.Concat(list[:i], list[i+1:]))
		}
		changed = append(changed, q)
	}
	if key, ok := o.Source(); ok {
		source := key.Query()
		c.sources.set(source, c.sources.get(source)-1)
		if c.sources.get(source) == 0 {
			c.sources.delete(source)
			changed = append(changed, source)
		}
	}
	return changed
}

// Get implements View.
func (c *Catalog) Get(_ context.Context, key object.Key) (*object.Object, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.objects.get(key.Query()), nil
}

// Find implements View.
func (c *Catalog) Find(_ context.Context, q object.Query) ([]*object.Object, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.indexed.get(q), nil
}

// IsSource implements View.
func (c *Catalog) IsSource(_ context.Context, key object.Key) (bool, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.sources.get(key.Query()) > 0, nil
}

// List implements View.
func (c *Catalog) List(_ context.Context, kind string) ([]*object.Object, error) {
	var list []*object.Object
	c.mu.RLock()
	for s, objects := range c.objects {
		if kind == "" || kind == s.kind {
			list = slices.AppendSeq(list, maps.Values(objects))
		}
	}
	c.mu.RUnlock()
	slices.SortFunc(list, func(a, b *object.Object) int { return cmp.Compare(a.Name, b.Name) })
	return list, nil
}
