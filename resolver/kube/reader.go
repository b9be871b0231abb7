// Package kube reads the broker's objects from a Kubernetes API server.
//
// Each kind, in each watched namespace and for each name that is read, has a feed: a list and then a watch. An object
// is reported absent only while its feed is current. A feed that is forbidden, not yet
// listed or stale answers NOT_SYNCED, and only to the requests that need it.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
)

// Options configure a Reader.
type Options struct {
	Kinds resolver.Kinds

	// Namespaces are the only ones served, and read with Roles alone. Empty means all.
	Namespaces []string

	// SecretNamespaces hold the operator's own Secrets, such as the global credential.
	// If Namespaces is set, Secrets are read from these too, but they are not served.
	SecretNamespaces []string

	// MaxStaleness is how long objects are served once the API server is out of
	// reach. Zero means resolver.DefaultMaxStaleness.
	MaxStaleness time.Duration

	// Logger logs what cannot be read. Nil means no log.
	Logger *slog.Logger
}

func (o Options) validate() error {
	for _, name := range slices.Concat(o.Namespaces, o.SecretNamespaces) {
		if !object.IsNamespaceName(name) {
			return fmt.Errorf("--watch-namespaces: %q is not a namespace's name", name)
		}
	}
	// A shorter limit could run out between two heartbeats of a healthy API server.
	if o.MaxStaleness != 0 && o.MaxStaleness < time.Second {
		return fmt.Errorf("--max-staleness: %v is less than a second", o.MaxStaleness)
	}
	return o.Kinds.Validate()
}

// Reader is a resolver.Reader on an API server. It refuses everything until Run
// has listed the objects.
type Reader struct {
	opts   Options
	api    *apiServer
	kinds  map[string]*kind // by the Kind of their objects' keys
	feeds  []*feed
	served map[string]bool // opts.Namespaces, as a set
	// secretNames are all that are read by name, or nil.
	secretNames []string
	catalog     catalog.Catalog
	watchers    catalog.Watchers
	issuer      atomic.Pointer[issuer]
	reads       *limit.Semaphore // of single objects, by namespace
	// discarded counts the bytes of Secrets since memory was last released.
	discarded atomic.Int64

	// required are the feeds that almost every request needs.
	required []*feed
	// untried counts the feeds whose first list has neither succeeded nor failed,
	// and allTried is closed when it reaches zero.
	untried  atomic.Int32
	allTried chan struct{}
}

var _ resolver.Reader = (*Reader)(nil)

// New returns a Reader. It makes no request.
func New(config *rest.Config, opts Options) (*Reader, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	opts.MaxStaleness = cmp.Or(opts.MaxStaleness, resolver.DefaultMaxStaleness)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	api, err := newAPIServer(config)
	if err != nil {
		return nil, err
	}
	r := &Reader{opts: opts, api: api, kinds: map[string]*kind{}, served: map[string]bool{}, allTried: make(chan struct{})}
	r.reads = limit.NewSemaphore(readsPerNamespace)
	for _, namespace := range opts.Namespaces {
		r.served[namespace] = true
	}
	if names := opts.Kinds.SecretNames; len(names) > 0 {
		r.secretNames = slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(names), object.NamespaceSecretName))))
	}
	for _, k := range r.newKinds() {
		if r.kinds[k.name] != nil {
			continue // an owner kind that was given twice
		}
		r.kinds[k.name] = k
		for _, s := range r.scopesOf(k) {
			f := newFeed(r, k, s)
			k.feeds[s] = f
			r.feeds = append(r.feeds, f)
			if k.required && s.namespace == allNamespaces && (s.name == "" || s.name == object.NamespaceSecretName) {
				r.required = append(r.required, f)
			}
		}
	}
	r.untried.Store(int32(len(r.feeds)))
	return r, nil
}

// Run follows the API server until ctx ends, and then returns nil. It retries
// every failure. Call it once.
func (r *Reader) Run(ctx context.Context) error {
	var running sync.WaitGroup
	for _, k := range r.kinds {
		running.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) { r.runFeeds(ctx, k) }, r.heartbeatInterval())
		})
	}
	running.Go(func() { wait.UntilWithContext(ctx, r.heartbeat, r.heartbeatInterval()) })
	running.Go(func() { wait.Until(r.notifyStaleness, min(r.heartbeatInterval(), time.Second), ctx.Done()) })
	running.Go(func() { wait.Until(r.releaseMemory, r.heartbeatInterval(), ctx.Done()) })
	running.Go(func() { wait.UntilWithContext(ctx, r.refetch, r.heartbeatInterval()) })
	running.Wait()
	return nil
}

// WaitForSync waits until every kind has been listed or has failed to be, or until
// ctx ends. Its error says which are not synced, and why. Run keeps trying those.
func (r *Reader) WaitForSync(ctx context.Context) error {
	select {
	case <-r.allTried:
	case <-ctx.Done():
	}
	var causes []string
	kindsByCause := map[string][]string{}
	for _, f := range r.feeds {
		if f.isCurrent() {
			continue
		}
		cause := withoutURL(f.lastFailure())
		if kindsByCause[cause] == nil {
			causes = append(causes, cause)
		}
		kindsByCause[cause] = append(kindsByCause[cause], f.name)
	}
	var errs []error
	for _, cause := range causes {
		errs = append(errs, fmt.Errorf("cannot read %s: %s", strings.Join(kindsByCause[cause], ", "), cause))
	}
	return errors.Join(errs...)
}

// View implements resolver.Reader.
func (r *Reader) View(_ context.Context, consistent bool) (catalog.View, error) {
	for _, f := range r.required {
		if !f.isCurrent() {
			return nil, f.refusal()
		}
	}
	// A replica that was ready sooner would refuse what the others serve.
	if r.untried.Load() > 0 {
		return nil, errStarting
	}
	if consistent {
		return liveView{watchedView{r}}, nil
	}
	return watchedView{r}, nil
}

// Watchers implements resolver.Reader.
func (r *Reader) Watchers() *catalog.Watchers { return &r.watchers }

// Kinds implements resolver.Reader.
func (r *Reader) Kinds() resolver.Kinds { return r.opts.Kinds }

func (r *Reader) serves(namespace string) bool {
	return len(r.opts.Namespaces) == 0 || r.served[namespace]
}
