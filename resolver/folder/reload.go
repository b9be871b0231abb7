package folder

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/resolver/object"
)

// Polling sees every way that a folder changes, also on network mounts and behind
// a kubelet's symlinks, where notifications do not.
const (
	pollInterval = 100 * time.Millisecond
	// quietPeriod is how long files must stay unchanged before a change is applied.
	quietPeriod = 25 * time.Millisecond
	// removalDelay is how long an object must stay gone if that broadens an identity.
	// It outlasts an editor that removes a file and then writes it.
	removalDelay = 500 * time.Millisecond
	// usualReloadTime is how long a reload may take before Staleness reports it.
	usualReloadTime = 2 * time.Second
	// maxAttempts is how often files may change during a reload before it has failed.
	maxAttempts = 20
	// maxLogged is how many invalid objects, and how many skipped manifests, a reload logs.
	maxLogged = 10
)

var errKeepsChanging = errors.New("the files keep changing: move whatever is being written out of the folder")

// Run follows the files until ctx ends.
func (r *Reader) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { r.notifyStaleness(ctx) })
	var w watcher
	defer w.close()
	for ctx.Err() == nil {
		start, files := time.Now(), len(r.state.Load().contents)
		if !r.reload(ctx, w.begin(files)) {
			w.complete = false // The scan may have missed a folder.
		}
		// This rest holds whatever the events, so that a busy folder cannot take up a core.
		rest := time.After(min(max(pollInterval, 4*time.Since(start)), maxUnwatchedPause))
		w.pause(ctx, files)
		select {
		case <-rest:
		case <-ctx.Done():
		}
	}
	return nil
}

// notifyStaleness wakes every stream when the view goes stale. It does not wait for a
// reload, which a network mount can block.
func (r *Reader) notifyStaleness(ctx context.Context) {
	for wasStale := false; retry.Sleep(ctx, pollInterval); {
		stale := r.isStale()
		if stale != wasStale {
			r.watchers.NotifyAll()
		}
		wasStale = stale
	}
}

// reload brings the state up to date with the files, and reports whether it could. watch is as for scan.
func (r *Reader) reload(ctx context.Context, watch func(string)) bool {
	before := r.started.Load()
	select {
	case r.reloading <- struct{}{}:
		defer func() { <-r.reloading }()
	case <-ctx.Done():
		return false
	}
	// A reload that started after this call has seen all that it must see. So any number of
	// consistent reads cost one scan at a time.
	if r.finished > before && watch == nil {
		return r.state.Load().problem == ""
	}
	number := r.started.Add(1)
	ok := r.readFiles(ctx, watch)
	if ctx.Err() == nil {
		r.finished = number
	}
	return ok
}

func (r *Reader) readFiles(ctx context.Context, watch func(string)) bool {
	pending := *r.state.Load()
	pending.unconfirmedSince = cmp.Or(pending.unconfirmedSince, time.Now())
	r.state.Store(&pending)

	files, err := scan(r.paths, &r.options, watch)
	if err == nil && r.seen != nil && sameFiles(files, r.seen) {
		if pending.problem == "" {
			r.state.Store(&state{snapshot: pending.snapshot})
		}
		return pending.problem == ""
	}
	if err = r.applyChange(ctx, files); err != nil && ctx.Err() == nil {
		r.recordFailure(err)
	}
	return err == nil
}

// applyChange publishes the files once they stop changing. Files parsed in one attempt are reused
// in the next, so a small change does not restart a large reload. If it fails, it still applies the stops.
func (r *Reader) applyChange(ctx context.Context, files []file) (err error) {
	var contents []*content
	defer func() {
		if err != nil {
			r.publishStops(contents)
		}
	}()
	current := r.state.Load().snapshot
	waitedFor := map[*object.Object]bool{}
	pause := quietPeriod
	r.seen = nil
	for range maxAttempts {
		if !retry.Sleep(ctx, pause) {
			return ctx.Err()
		}
		pause = quietPeriod
		contents = r.loader.load(files, current)
		after, err := scan(r.paths, &r.options, nil)
		if err != nil {
			return err
		}
		if !sameFiles(files, after) {
			files = after
			continue
		}

		next, lost, err := combine(contents, current)
		if !slices.ContainsFunc(lost, func(o *object.Object) bool { return !waitedFor[o] }) {
			r.seen = files
			if err == nil {
				r.publish(next)
			}
			return err
		}
		clear(waitedFor)
		for _, o := range lost {
			waitedFor[o] = true
		}
		pause = removalDelay
	}
	return errKeepsChanging
}

// combine returns the snapshot that follows current, and its widening removals.
func combine(contents []*content, current *snapshot) (next *snapshot, lost []*object.Object, err error) {
	if next, err = newSnapshot(contents, current); err != nil {
		return nil, nil, err
	}
	lost = next.wideningRemovals(current)
	if err := next.checkNotTruncated(lost); err != nil {
		return nil, nil, err
	}
	return next, lost, nil
}

// publish logs the faults of only those files that have changed.
func (r *Reader) publish(s *snapshot) {
	previous := r.state.Swap(&state{snapshot: s}).snapshot
	r.watchers.NotifyAll()

	log := r.options.Logger
	invalid := slices.DeleteFunc(s.objectsNotIn(previous), func(o *object.Object) bool { return len(o.Problems) == 0 || o.Unreadable != nil })
	log.Info("manifests loaded", "files", len(s.contents), "objects", s.Len(), "skipped", len(s.notes))
	for _, o := range invalid[:min(len(invalid), maxLogged)] {
		log.Warn("object is invalid", "object", o.Name, "problem", o.Describe(o.Problems))
	}
	if len(invalid) > maxLogged {
		log.Warn("more objects are invalid: credbroker check lists them", "count", len(invalid)-maxLogged)
	}
	if !slices.Equal(s.notes, previous.notes) {
		for _, note := range s.notes[:min(len(s.notes), maxLogged)] {
			log.Warn("manifest skipped", "file", note.File, "line", note.Line, "problem", note.Message)
		}
	}
}

// publishStops applies, of a change that cannot be applied whole, the objects that it disables.
func (r *Reader) publishStops(contents []*content) {
	current := *r.state.Load()
	stops := current.newStops(contents)
	if len(stops) == 0 {
		return
	}
	current.snapshot = current.with(stops)
	isStoppedElsewhere := func(o *object.Object) bool {
		served := current.get(o.Key)
		return served != nil && served.Disabled && !o.Disabled
	}
	for _, c := range contents {
		// If such a file were not parsed again, its copy could return with the old Life, and the old tokens.
		if slices.ContainsFunc(c.objects, isStoppedElsewhere) {
			delete(r.loader.loaded, c.path)
		}
	}
	r.state.Store(&current)
	r.watchers.NotifyAll()
}

// recordFailure records a failed reload. The last good view stays in use.
func (r *Reader) recordFailure(err error) {
	if slices.ContainsFunc(FileErrors(err), func(e *FileError) bool { return e.temporary }) {
		r.seen = nil // so that the next poll tries again, though no file has changed
	}
	failed := *r.state.Load()
	if failed.problem != err.Error() {
		failed.problem = err.Error()
		r.state.Store(&failed)
		r.options.Logger.Error("manifests not reloaded, so the last good view stays", "error", err)
	}
}
