// Package catalog indexes objects for lookup by requests, and tells watchers when an
// object that they read changes.
package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/object"
)

// View is the set of objects that one request reads. An error never means absence: a View that
// cannot be sure returns an error, and the request is refused.
type View interface {
	// Get returns the object, or nil if it certainly does not exist.
	Get(ctx context.Context, key object.Key) (*object.Object, error)
	// Find returns the objects that match a query. The slice is shared.
	Find(ctx context.Context, q object.Query) ([]*object.Object, error)
	// IsSource reports whether a role, valid or not, names key as its source, or did so earlier
	// and that has not been lifted. IAM goes on trusting a jump role after its last role is deleted.
	IsSource(ctx context.Context, key object.Key) (bool, error)
	// List returns the objects of a kind, or with "" of every kind, sorted.
	List(ctx context.Context, kind string) ([]*object.Object, error)
}

// Catalog is a View in memory. The zero value is empty and ready.
type Catalog struct {
	mu      sync.RWMutex // guards the fields below
	objects table[*object.Object]
	indexed lists
	sources table[int] // how many roles name each source
	// jumpRoles has the Life of each role that has been a source.
	jumpRoles map[object.Key]uint64
	// sorted keeps each kind's sorter until the next change, since each page of status asks again.
	sorted sync.Map
}

// Follow makes an empty Catalog the next version of other. It remembers other's jump roles, and makes
// room for as many objects.
func (c *Catalog) Follow(other *Catalog) {
	other.mu.RLock()
	defer other.mu.RUnlock()
	c.objects, c.indexed.table = other.objects.emptyLike(), other.indexed.emptyLike()
	c.jumpRoles = maps.Clone(other.jumpRoles)
	maps.DeleteFunc(c.jumpRoles, func(key object.Key, _ uint64) bool { return !other.wasSource(key) })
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
	c.sorted.Delete(key.Kind)
	c.sorted.Delete("")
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
	c.noteJumpRole(key)
	return changed
}

// noteJumpRole brings jumpRoles up to date for one key, of any kind.
func (c *Catalog) noteJumpRole(key object.Key) {
	if key.Kind != v1alpha1.KindAWSClusterRoleIdentity {
		return
	}
	switch role := c.objects.get(key.Query()); {
	case role == nil || role.JumpRole == object.Lifted:
		delete(c.jumpRoles, key)
	case role.JumpRole.IsSet() || c.sources.get(key.Query()) > 0:
		if c.jumpRoles == nil {
			c.jumpRoles = map[object.Key]uint64{}
		}
		c.jumpRoles[key] = role.Life
	}
}

func (c *Catalog) wasSource(key object.Key) bool {
	life, ok := c.jumpRoles[key]
	if !ok {
		return false
	}
	role := c.objects.get(key.Query())
	return role != nil && object.SameUID(role.Life, life)
}

func (c *Catalog) index(o *object.Object, changed []object.Query) []object.Query {
	for _, q := range o.Queries(func(q object.Query) int { return len(c.indexed.get(q)) }) {
		c.indexed.add(q, o)
		changed = append(changed, q)
	}
	if key, ok := o.Source(); ok {
		source := key.Query()
		c.sources.set(source, c.sources.get(source)+1)
		c.noteJumpRole(key)
		if c.sources.get(source) == 1 {
			changed = append(changed, source)
		}
	}
	return changed
}

func (c *Catalog) unindex(o *object.Object, changed []object.Query) []object.Query {
	for _, q := range o.PossibleQueries() {
		if c.indexed.remove(q, o) {
			changed = append(changed, q)
		}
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
	return c.indexed.share(q), nil
}

// IsSource implements View.
func (c *Catalog) IsSource(_ context.Context, key object.Key) (bool, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.sources.get(key.Query()) > 0 || c.wasSource(key), nil
}

// List implements View.
func (c *Catalog) List(_ context.Context, kind string) ([]*object.Object, error) {
	return slices.Clone(c.sorter(kind)()), nil
}

// sorter leaves the sort until the lock is released. A change would wait for it, and every request
// would wait for that change.
func (c *Catalog) sorter(kind string) func() []*object.Object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if sorter, ok := c.sorted.Load(kind); ok {
		return sorter.(func() []*object.Object)
	}
	var list []*object.Object
	for s, objects := range c.objects {
		if kind == "" || kind == s.kind {
			list = slices.AppendSeq(list, maps.Values(objects))
		}
	}
	sorter := sync.OnceValue(func() []*object.Object {
		slices.SortFunc(list, func(a, b *object.Object) int { return cmp.Compare(a.Name, b.Name) })
		return list
	})
	c.sorted.Store(kind, sorter)
	return sorter
}
