package catalog

import (
	"context"
	"sync"

	"github.com/credbroker/credbroker/resolver/object"
)

// Watchers wakes each Watch whose last decision read an object that has changed, and
// no other. The zero value is ready.
type Watchers struct {
	mu    sync.Mutex // guards the maps and each Watch's keys
	all   map[*Watch]struct{}
	byKey map[object.Key]map[*Watch]struct{}
}

// Watch reports changes to the objects that were read through its latest Track.
type Watch struct {
	watchers *Watchers
	changed  chan struct{}
	keys     []object.Key
}

// anyKey stands for every key. A Watch that listed objects subscribes to it.
var anyKey = object.Key{}

// New returns a Watch, which the caller must Close.
func (ws *Watchers) New() *Watch {
	w := &Watch{watchers: ws, changed: make(chan struct{}, 1)}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.all == nil {
		ws.all, ws.byKey = map[*Watch]struct{}{}, map[object.Key]map[*Watch]struct{}{}
	}
	ws.all[w] = struct{}{}
	return w
}

// Notify wakes the watches that read any of keys. Call it after the change is visible.
func (ws *Watchers) Notify(keys []object.Key) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, key := range keys {
		wake(ws.byKey[key])
	}
	wake(ws.byKey[anyKey])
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
// key before reading it, so that no change is missed.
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
	byKey := w.watchers.byKey
	for _, key := range w.keys {
		delete(byKey[key], w)
		if len(byKey[key]) == 0 {
			delete(byKey, key)
		}
	}
	w.keys = w.keys[:0]
}

func (w *Watch) subscribe(key object.Key) {
	w.watchers.mu.Lock()
	defer w.watchers.mu.Unlock()
	byKey := w.watchers.byKey
	if byKey[key] == nil {
		byKey[key] = map[*Watch]struct{}{}
	}
	if _, ok := byKey[key][w]; !ok {
		byKey[key][w] = struct{}{}
		w.keys = append(w.keys, key)
	}
}

type trackedView struct {
	view  View
	watch *Watch
}

func (v trackedView) Get(ctx context.Context, key object.Key) (*object.Object, error) {
	v.watch.subscribe(key)
	return v.view.Get(ctx, key)
}

func (v trackedView) Find(ctx context.Context, key object.Key) ([]*object.Object, error) {
	v.watch.subscribe(key)
	return v.view.Find(ctx, key)
}

func (v trackedView) IsSource(ctx context.Context, key object.Key) (bool, error) {
	v.watch.subscribe(key)
	return v.view.IsSource(ctx, key)
}

func (v trackedView) List(ctx context.Context, kind string) ([]*object.Object, error) {
	v.watch.subscribe(anyKey)
	return v.view.List(ctx, kind)
}
