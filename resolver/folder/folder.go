// Package folder is the Reader for a folder of manifests: for a sidecar, a laptop
// or CI.
//
// A change is applied whole or not at all. While any file cannot be read, the last
// good view stays in service, because dropping that file would look like absence. Only
// a stop in another file applies meanwhile.
package folder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
)

// Options configure a Reader. The zero value is fine.
type Options struct {
	Kinds resolver.Kinds
	// MaxStaleness is how long the last good view is served while a file is broken.
	// Zero means resolver.DefaultMaxStaleness.
	MaxStaleness time.Duration
	// ServiceAccountTokens is a folder with a JWT at NAMESPACE/NAME for each
	// ServiceAccount. Empty means that there are none.
	ServiceAccountTokens string
	// Logger logs reloads. Nil means no log.
	Logger *slog.Logger

	// Stdin is read, once, for the path "-". Nil means that "-" is a file's name.
	Stdin io.Reader
	// DefaultNamespace is the namespace of objects that name none. Empty means that they must.
	DefaultNamespace string
	// Exclude skips each file or folder whose path ends in a match for one of these
	// patterns, as filepath.Match reads them.
	Exclude []string
}

func (o *Options) validate() error {
	if o.DefaultNamespace != "" && !object.IsNamespaceName(o.DefaultNamespace) {
		return fmt.Errorf("--default-namespace: %q is not a namespace's name", o.DefaultNamespace)
	}
	for _, glob := range o.Exclude {
		if _, err := path.Match(glob, ""); err != nil {
			return fmt.Errorf("--exclude: %q: %w", glob, err)
		}
	}
	return o.Kinds.Validate()
}

// Reader implements resolver.Reader.
type Reader struct {
	paths    []string
	options  Options
	watchers catalog.Watchers
	state    atomic.Pointer[state]
	started  atomic.Uint64 // counts reloads

	reloading chan struct{} // a lock whose wait can be cancelled; guards the fields below, and writes to state
	loader    loader
	seen      []file // as of the last complete reload, or nil to try again
	finished  uint64 // the number of the last reload that was not cancelled
}

type state struct {
	*snapshot
	// unconfirmedSince is the start of the first reload that has not found the snapshot to
	// match the files, or zero.
	unconfirmedSince time.Time
	problem          string // why the files cannot be used, as last logged
}

// Open reads the manifests in paths, which are folders or files. If any cannot be
// parsed, the error holds a *FileError for each.
func Open(paths []string, options Options) (*Reader, error) {
	options.MaxStaleness = cmp.Or(options.MaxStaleness, resolver.DefaultMaxStaleness)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if err := options.validate(); err != nil {
		return nil, err
	}
	r := &Reader{paths: paths, options: options, reloading: make(chan struct{}, 1)}
	r.loader.options = &r.options
	none := &snapshot{options: &r.options}
	r.state.Store(&state{snapshot: none})

	files, err := scan(paths, &r.options, nil)
	if err != nil {
		return nil, err
	}
	loaded, err := newSnapshot(r.loader.load(files, none), none)
	if err != nil {
		return nil, err
	}
	r.seen = files
	r.publish(loaded)
	return r, nil
}

// View implements resolver.Reader. A consistent view looks at the files first.
func (r *Reader) View(ctx context.Context, consistent bool) (catalog.View, error) {
	if consistent && !r.reload(ctx, nil) || r.isStale() {
		return nil, refusal.New(brokerv1.ReasonNotSynced, "",
			"the broker cannot read its manifests as they are now: its log, or credbroker check, names the file to correct").Because(ctx.Err())
	}
	return r.state.Load().snapshot, nil
}

func (r *Reader) isStale() bool { return r.Staleness() > r.options.MaxStaleness }

// Watchers implements resolver.Reader.
func (r *Reader) Watchers() *catalog.Watchers { return &r.watchers }

// Kinds implements resolver.Reader.
func (r *Reader) Kinds() resolver.Kinds { return r.options.Kinds }

// Staleness implements resolver.Reader.
func (r *Reader) Staleness() time.Duration {
	current := r.state.Load()
	if current.unconfirmedSince.IsZero() {
		return 0
	}
	if age := time.Since(current.unconfirmedSince); current.problem != "" || age > usualReloadTime {
		return age
	}
	return 0
}

// Skipped returns a warning for each document that was passed over though it looks
// meant for the broker.
func (r *Reader) Skipped() []FileError { return r.state.Load().notes }

// HasDocument reports whether any file has more than white space, comments and empty documents.
func (r *Reader) HasDocument() bool {
	return slices.ContainsFunc(r.state.Load().contents, func(c *content) bool { return c.hasDocument })
}

// FileErrors returns each *FileError in an error of Open.
func FileErrors(err error) []*FileError {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all []*FileError
		for _, err := range joined.Unwrap() {
			all = append(all, FileErrors(err)...)
		}
		return all
	}
	if one, ok := errors.AsType[*FileError](err); ok {
		return []*FileError{one}
	}
	return nil
}
