// Package cache fetches each token once, keeps it fresh while it is in use, and
// remembers failures.
//
// It knows nothing of policy: a key covers all that went into its token, and every
// request is resolved before it gets here, so nothing ever needs invalidating. It
// keeps tokens, but none of the secrets that they were fetched with.
package cache

import (
	"context"
	"sync"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/resolver/plan"
)

const (
	// minValidity is the least that a token has left when it is served.
	minValidity = time.Minute
	// maxRefreshInterval is the longest that a caller is told to keep a token, and so how long
	// a revocation takes to reach one that does not watch.
	maxRefreshInterval = 5 * time.Minute

	fetchTimeout  = 30 * time.Second
	forceInterval = 10 * time.Second
	firstBackoff  = time.Second
	maxBackoff    = 24 * time.Second // and 30 s with its jitter
	// maxRetryAfter keeps one absurd header from blocking a tenant for good.
	maxRetryAfter = 15 * time.Minute

	// An entry is in use while it is asked for at least this often, which spans a
	// controller's usual resync. It is dropped once nobody has asked for idleTimeout.
	inUseWindow = 15 * time.Minute
	idleTimeout = time.Hour

	// A token counts as one more entry for each bytesPerEntry of its size, which a
	// tenant can influence. Usual tokens have 1 to 2 KiB.
	bytesPerEntry = 4 << 10
)

// Request asks for a token.
type Request struct {
	Key plan.Key
	// Owner is whose share of the cache the entry uses.
	Owner string
	Freshness
	// Fetch is called if this request starts a fetch. It is not kept after that.
	Fetch Fetch
	// Refresh is kept with the token, and is called when a refresh is due and no request has started
	// one. It must not hold a secret. If it is nil, only requests refresh the token.
	Refresh Fetch
	// Admit, if set, is asked before this request starts a fetch that it waits for.
	// It runs under the cache's lock, so it must not block.
	Admit func() error
}

func (r *Request) admit() error {
	if r.Admit == nil {
		return nil
	}
	return r.Admit()
}

// Freshness is how a caller can force a fetch.
type Freshness struct {
	MinValidity         time.Duration
	RejectedFingerprint string
	Claims              string
}

func (f *Freshness) rejects(t *Token) bool {
	return f.Claims != "" || f.RejectedFingerprint == t.fingerprint
}

// Outcome says how a request was served.
type Outcome string

// The outcomes.
const (
	Hit    Outcome = "hit"
	Stale  Outcome = "stale" // a hit on a valid token whose refresh is failing
	Miss   Outcome = "miss"
	Forced Outcome = "forced"
)

// Result is a token with more than minValidity left.
type Result struct {
	*Token
	Outcome Outcome
	// RefreshError is set if the outcome is Stale.
	RefreshError *refusal.Error
	// RefreshAt is when to ask again.
	RefreshAt time.Time
	// Changed is closed when the token is replaced, or refused by the cloud.
	Changed <-chan struct{}
}

// Cache is a bounded cache of tokens. It is safe for concurrent use.
type Cache struct {
	ctx     context.Context
	cancel  context.CancelFunc
	fetches sync.WaitGroup

	mu      sync.Mutex // guards the fields below and every entry; never held across a Fetch
	closed  bool
	entries map[plan.Key]*entry
	// Tokens and failures have separate capacities, so that a failure never evicts a token. A new entry
	// is in neither until its first fetch ends.
	tokens, failures *fairLRU
}

// New returns a cache of at most capacity tokens and as many failures, besides the
// entries that are being fetched.
func New(capacity int) *Cache {
	c := &Cache{entries: map[plan.Key]*entry{}}
	c.tokens, c.failures = newFairLRU(capacity, c.evict), newFairLRU(capacity, c.evict)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Close ends every fetch and waits for them.
func (c *Cache) Close() {
	c.mu.Lock()
	c.closed = true
	c.cancel()
	for _, e := range c.entries {
		c.remove(e)
	}
	c.mu.Unlock()
	c.fetches.Wait()
}

// Len returns the number of entries.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.entries)
}

var errClosed = refusal.New(brokerv1.ReasonShuttingDown, "", "the broker is shutting down: try another replica")

func (c *Cache) add(key plan.Key, now time.Time) *entry {
	e := &entry{key: key, changed: make(chan struct{}), usedAt: now, backoff: retry.Backoff{Min: firstBackoff, Max: maxBackoff}}
	e.timer = time.AfterFunc(inUseWindow, func() { c.refreshOrExpire(e) })
	c.entries[key] = e
	return e
}

// place counts e among its owner's tokens or failures. An entry with no valid token releases
// everything that it kept for the token.
func (c *Cache) place(e *entry, owner string, now time.Time) {
	lru, weight := c.failures, 1
	if e.token.usable(now) {
		lru = c.tokens
		weight += (e.token.size() + len(e.claims)) / bytesPerEntry
	} else {
		e.dropToken()
	}
	if o := e.owner; o != nil {
		if o.lru == lru && o.name == owner && e.weight == weight {
			return
		}
		o.lru.remove(e)
	}
	lru.add(e, owner, weight)
}

// evict does not remove an entry that is being fetched, because a second fetch could then start.
// The entry is placed again when its fetch ends.
func (c *Cache) evict(e *entry) {
	if e.pending == nil {
		c.remove(e)
	}
}

func (c *Cache) remove(e *entry) {
	if e.owner != nil {
		e.owner.lru.remove(e)
	}
	e.timer.Stop()
	delete(c.entries, e.key)
}
