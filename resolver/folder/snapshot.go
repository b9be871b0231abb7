package folder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
)

// snapshot is the objects of one reading of the files. It is a catalog.View that never
// changes.
type snapshot struct {
	catalog.Catalog
	contents        []*content
	serviceAccounts []*object.Object
	notes           []FileError
	hasBlankFile    bool
	options         *Options
}

// newSnapshot combines files. Its error has a *FileError for each that cannot be used.
func newSnapshot(contents []*content, previous *snapshot) (*snapshot, error) {
	s := &snapshot{contents: contents, options: previous.options}
	s.Follow(&previous.Catalog)
	var errs []error
	for _, c := range contents {
		if c.fault != nil {
			errs = append(errs, c.fault)
		}
		s.notes, s.hasBlankFile = append(s.notes, c.notes...), s.hasBlankFile || c.isBlank
		for _, o := range c.objects {
			if err := s.add(o); err != nil {
				errs = append(errs, err)
				break
			}
		}
	}
	for _, c := range contents {
		for _, name := range c.namespaces {
			s.implyNamespace(name, previous)
		}
	}
	return s, errors.Join(errs...)
}

// newStops returns the objects of s that contents disable, as contents have them.
func (s *snapshot) newStops(contents []*content) (stops []*object.Object) {
	for _, c := range contents {
		for _, o := range c.objects {
			if old := s.get(o.Key); o.Disabled && old != nil && !old.Disabled {
				stops = append(stops, o)
			}
		}
	}
	return stops
}

// with returns a copy of s in which stops replace the objects of their keys.
func (s *snapshot) with(stops []*object.Object) *snapshot {
	next := &snapshot{contents: s.contents, serviceAccounts: s.serviceAccounts, notes: s.notes, hasBlankFile: s.hasBlankFile, options: s.options}
	next.Follow(&s.Catalog)
	objects, _ := s.Catalog.List(context.Background(), "") // A Catalog never fails.
	for _, o := range append(objects, stops...) {
		next.Set(o.Key, o)
	}
	return next
}

func (s *snapshot) add(o *object.Object) error {
	switch first := s.get(o.Key); {
	case o.Key.Kind == object.KindServiceAccount:
		s.serviceAccounts = append(s.serviceAccounts, o)
	case first == nil:
		s.Set(o.Key, o)
	case isOnlyUnreadable(first) || isOnlyUnreadable(o):
		s.Set(o.Key, combineUnreadable(first, o))
	default:
		return &FileError{File: o.Origin.File, Line: o.Origin.Line(""), Message: fmt.Sprintf(
			"%s is also defined at %s:%d: remove one", o.Name, first.Origin.File, first.Origin.Line(""))}
	}
	return nil
}

// implyNamespace adds a Namespace with no labels, unless a Namespace of that name exists.
func (s *snapshot) implyNamespace(name string, previous *snapshot) {
	key := object.Key{Kind: object.KindNamespace, Name: name}
	if s.get(key) != nil {
		return
	}
	implied := previous.get(key)
	if old := implied; old == nil || old.Origin != nil {
		implied = object.NewNamespace(&metav1.ObjectMeta{Name: name})
		implied.Follow(old)
	}
	s.Set(implied.Key, implied)
}

func (s *snapshot) get(key object.Key) *object.Object {
	o, _ := s.Catalog.Get(context.Background(), key) // A Catalog never fails.
	return o
}

// errBlankFile is the answer wherever a blank file could be meant to hold what takes access away.
var errBlankFile = refusal.New(brokerv1.ReasonNotSynced, "",
	"one of the broker's manifests is empty, and may be meant to hold an object that this request needs: the broker's log, or credbroker check, names the file")

// Get implements catalog.View.
func (s *snapshot) Get(_ context.Context, key object.Key) (*object.Object, error) {
	if err := s.options.Kinds.CheckRead(key); err != nil {
		return nil, err
	}
	o := s.get(key)
	leadsToGlobal := o == nil && key.Kind == object.KindSecret && key.Name == object.NamespaceSecretName
	isImplied := o != nil && key.Kind == object.KindNamespace && o.Origin == nil
	if s.hasBlankFile && (leadsToGlobal || isImplied) {
		return nil, errBlankFile
	}
	return o, nil
}

// IsSource implements catalog.View.
func (s *snapshot) IsSource(ctx context.Context, key object.Key) (bool, error) {
	isSource, err := s.Catalog.IsSource(ctx, key)
	if role := s.get(key); s.hasBlankFile && !isSource && role != nil && role.JumpRole != object.Lifted {
		return false, errBlankFile
	}
	return isSource, err
}

// List implements catalog.View.
func (s *snapshot) List(ctx context.Context, kind string) ([]*object.Object, error) {
	if kind != object.KindServiceAccount {
		return s.Catalog.List(ctx, kind)
	}
	accounts := append(accountsWithTokens(s.options.ServiceAccountTokens), s.serviceAccounts...)
	slices.SortFunc(accounts, func(a, b *object.Object) int { return cmp.Compare(a.Name, b.Name) })
	return accounts, nil
}

// objectsNotIn returns the objects of the files that other lacks, or has in another version.
func (s *snapshot) objectsNotIn(other *snapshot) []*object.Object {
	shared := make(map[*content]bool, len(other.contents))
	for _, c := range other.contents {
		shared[c] = true
	}
	var objects []*object.Object
	for _, c := range s.contents {
		if !shared[c] {
			objects = append(objects, c.objects...)
		}
	}
	return objects
}

// wideningRemovals returns the objects of before that s lacks, and whose absence broadens what
// somebody gets.
func (s *snapshot) wideningRemovals(before *snapshot) []*object.Object {
	return slices.DeleteFunc(before.objectsNotIn(s), func(o *object.Object) bool { return !s.widensWithout(o) })
}

func (s *snapshot) widensWithout(o *object.Object) bool {
	if now := s.get(o.Key); now != nil {
		// An implied Namespace has no labels, so it matches a NotIn selector, and is not disabled.
		return now.Origin == nil && (len(o.Labels) > 1 || o.Disabled)
	}
	if source, ok := o.Source(); ok {
		return source.Kind == o.Key.Kind && s.get(source) != nil // After a restart, a jump role might no longer be a source.
	}
	// A request would move on to the next level, or could use a shared identity's client ID.
	return o.Secret != nil || o.Owner != nil || o.AzureIdentity != nil
}

// checkNotTruncated treats an emptied file as unfinished: a shell empties it first,
// however long "decrypt > file" then takes.
func (s *snapshot) checkNotTruncated(lost []*object.Object) error {
	empty := map[string]bool{}
	for _, c := range s.contents {
		if !c.hasDocument {
			empty[c.path] = true
		}
	}
	for _, o := range lost {
		if empty[o.Origin.File] {
			return &FileError{File: o.Origin.File, Message: "is empty, and held " + o.Name + ": finish writing it, or delete it"}
		}
	}
	return nil
}
