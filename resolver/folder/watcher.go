package folder

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// pausePerFile keeps polling to about 1% of a core.
	pausePerFile = time.Millisecond
	// maxUnwatchedPause is the longest wait for a change that nothing reports.
	maxUnwatchedPause = time.Second
	// maxWatchedPause is the longest wait for a change whose event is missed, as on a network mount.
	maxWatchedPause = 30 * time.Second
)

// watcher ends the pause between two polls of a large folder early. It only saves time: the poll
// finds every change. The zero value is ready.
type watcher struct {
	events     *fsnotify.Watcher
	changed    chan struct{}
	forwarding sync.WaitGroup
	// complete is set if each path of the last scan is watched.
	complete bool
}

// begin returns what the next scan must call for each folder and link before it reads it, or nil.
func (w *watcher) begin(files int) func(path string) {
	// Other systems need a file descriptor for each file.
	if w.events == nil && time.Duration(files)*pausePerFile > maxUnwatchedPause && runtime.GOOS == "linux" {
		if w.events, _ = fsnotify.NewWatcher(); w.events != nil { // Without one, the pauses stay short.
			w.changed = make(chan struct{}, 1)
			w.forwarding.Go(w.forward)
		}
	}
	if w.complete = w.events != nil; !w.complete {
		return nil
	}
	if len(w.changed) > 0 {
		<-w.changed
	}
	return func(path string) { w.complete = w.events.Add(path) == nil && w.complete }
}

// forward runs until close. fsnotify's Add blocks while an error is unread.
func (w *watcher) forward() {
	for open := true; open; {
		select {
		case _, open = <-w.events.Events:
		case _, open = <-w.events.Errors: // Events may have been lost.
		}
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

// pause waits for an event or for the next poll.
func (w *watcher) pause(ctx context.Context, files int) {
	longest := maxUnwatchedPause
	if w.complete {
		longest = maxWatchedPause
	}
	select {
	case <-w.changed:
	case <-time.After(min(time.Duration(files)*pausePerFile, longest)):
	case <-ctx.Done():
	}
}

func (w *watcher) close() {
	if w.events != nil {
		_ = w.events.Close()
		w.forwarding.Wait()
	}
}
