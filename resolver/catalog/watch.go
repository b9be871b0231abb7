package catalog

import (
	"context"
	"sync"

	"github.com/credbroker/credbroker/resolver/object"
)

// Watchers wakes each Watch whose last decision read an object that has changed, and
// no other. The zero value is ready.
type Watchers struct {
	mu      sync.Mutex // guards the maps and each Watch's queries
	all     map[*Watch]struct{}
	byQuery map[object.Query]map[*Watch]struct{}
}

// Watch reports changes to the objects that were read through its latest Track.
type Watch struct {
	watchers *Watchers
	changed  chan struct{}
	queries  []object.Query
}

// anyQuery stands for every query. A Watch that listed objects subscribes to it.
var anyQuery = object.Query{}

// New returns a Watch, which the caller must Close.
func (ws *Watchers) New() *Watch {
	w := &Watch{watchers: ws, changed: make(chan struct{}, 1)}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.all == nil {
		ws.all, ws.byQuery = map[*Watch]struct{}{}, map[object.Query]map[*Watch]struct{}{}
	}
	ws.all[w] = struct{}{}
	return w
}

// Notify wakes the watches that read any of queries. Call it after the change is visible.
func (ws *Watchers) Notify(queries []object.Query) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, q := range queries {
		wake(ws.byQuery[q])
	}
	wake(ws.byQuery[anyQuery])
}

// NotifyAll wakes every watch, as when a Reader goes stale or comes back.
func (ws *Watchers) NotifyAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	wake(ws.all)
}

func wake(watches map[*Watch]struct{}) {
	for w := range watches {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

// Changed receives once something that was read may have changed.
func (w *Watch) Changed() <-chan struct{} { return w.changed }

// Track forgets what was read before, and returns a view that subscribes to each
// query before reading it, so that no change is missed.
func (w *Watch) Track(view View) View {
	w.watchers.mu.Lock()
	defer w.watchers.mu.Unlock()
	w.unsubscribeAll()
	return trackedView{view, w}
}

// Close ends the watch.
func (w *Watch) Close() {
	w.watchers.mu.Lock()
	defer w.watchers.mu.Unlock()
	w.unsubscribeAll()
	delete(w.watchers.all, w)
}

func (w *Watch) unsubscribeAll() {
	byQuery := w.watchers.byQuery
	for _, q := range w.queries {
		delete(byQuery[q], w)
		if len(byQuery[q]) == 0 {
			delete(byQuery, q)
		}
	}
	w.queries = w.queries[:0]
}

func (w *Watch) subscribe(q object.Query) {
	w.watchers.mu.Lock()
	defer w.watchers.mu.Unlock()
	byQuery := w.watchers.byQuery
	if _, hasListed := byQuery[anyQuery][w]; hasListed {
		return
	}
	if byQuery[q] == nil {
		byQuery[q] = map[*Watch]struct{}{}
	}
	if _, ok := byQuery[q][w]; !ok {
		byQuery[q][w] = struct{}{}
		w.queries = append(w.queries, q)
	}
}

type trackedView struct {
	view  View
	watch *Watch
}

func (v trackedView) Get(ctx context.Context, key object.Key) (*object.Object, error) {
	v.watch.subscribe(key.Query())
	return v.view.Get(ctx, key)
}

func (v trackedView) Find(ctx context.Context, q object.Query) ([]*object.Object, error) {
	v.watch.subscribe(q)
	return v.view.Find(ctx, q)
}

func (v trackedView) IsSource(ctx context.Context, key object.Key) (bool, error) {
	v.watch.subscribe(key.Query())
	return v.view.IsSource(ctx, key)
}

func (v trackedView) List(ctx context.Context, kind string) ([]*object.Object, error) {
	v.watch.subscribe(anyQuery)
	return v.view.List(ctx, kind)
}
