package cache

import (
	"container/list"
	"math/rand/v2"
	"time"

	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/resolver/plan"
)

// entry is all that is known about one key. Cache.mu guards it.
type entry struct {
	key     plan.Key
	refresh Fetch       // nil if only a request can refresh the token
	timer   *time.Timer // calls Cache.refreshOrExpire

	// These fields are set while the entry is in a fairLRU.
	owner   *owner
	element *list.Element
	weight  int

	token     *Token
	claims    string // that the token was fetched with
	changed   chan struct{}
	refreshAt time.Time
	pending   *pendingFetch

	usedAt         time.Time
	usedSinceFetch bool
	mayForceAt     time.Time
	reservedUntil  time.Time // when min_validity may take a turn to force again

	failure *refusal.Error // of the last fetch that was not forced, if it failed
	backoff retry.Backoff
	retryAt time.Time
}

func (e *entry) use(now time.Time) {
	// Moving an entry writes to both its neighbours, and the order within a second does not matter.
	if e.owner != nil && now.Unix() != e.usedAt.Unix() {
		e.owner.entries.MoveToFront(e.element)
	}
	e.usedAt, e.usedSinceFetch = now, true
}

func (e *entry) refreshDue(now time.Time) bool { return e.pending == nil && !now.Before(e.refreshAt) }

func (e *entry) hit(now time.Time) Result {
	if e.failure != nil {
		stale := e.result(Stale, now)
		stale.RefreshError = e.failure
		return stale
	}
	return e.result(Hit, now)
}

func (e *entry) result(outcome Outcome, now time.Time) Result {
	// Callers come back a little after the refresh is due, to find it done.
	const grace = 15 * time.Second
	keep := min(max(e.refreshAt.Sub(now), 0)+grace, maxRefreshInterval)
	if !e.token.ExpiresAt.IsZero() {
		keep = min(keep, e.token.ExpiresAt.Sub(now)-minValidity)
	}
	return Result{Token: e.token, Outcome: outcome, RefreshAt: now.Add(keep), Changed: e.changed}
}

func (e *entry) succeed(token *Token, claims string, now time.Time) {
	if !token.sameAs(e.token) || !e.token.usable(now) {
		e.replace(token)
	}
	e.claims, e.usedSinceFetch = claims, false
	e.failure = nil
	e.backoff.Reset()

	// Keys that do not expire are checked as often as tokens are, so that
	// deactivating them in the cloud is noticed.
	life := time.Hour
	if !token.ExpiresAt.IsZero() {
		life = token.ExpiresAt.Sub(now)
	}
	// The jitter spreads out tokens that were fetched together. The floor stops a
	// spin on a source that keeps returning the same token.
	const floor = 5 * time.Second
	nearHalf := time.Duration(float64(life) * (0.4 + 0.15*rand.Float64()))
	e.refreshAt = now.Add(max(min(nearHalf, (life-minValidity)*3/4), floor))
}

func (e *entry) fail(failure *refusal.Error, temporary bool, now time.Time) {
	if !temporary {
		e.dropToken()
	}
	e.failure = failure.After(max(e.backoff.Next(0), min(failure.RetryAfter, maxRetryAfter)))
	e.retryAt = now.Add(e.failure.RetryAfter)
	e.refreshAt = e.retryAt
}

func (e *entry) dropToken() {
	if e.token != nil {
		e.replace(nil)
	}
	e.claims, e.refresh = "", nil
}

func (e *entry) replace(token *Token) {
	close(e.changed)
	e.token, e.changed = token, make(chan struct{})
}

// refreshOrExpire refreshes an entry that is in use, and drops an idle entry. Any other entry keeps
// its token, and is refreshed on its next request.
func (c *Cache) refreshOrExpire(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[e.key] != e || e.pending != nil {
		return
	}
	now := time.Now()
	idle, valid := now.Sub(e.usedAt), e.token.usable(now)
	switch {
	case idle >= idleTimeout, !valid && idle >= inUseWindow:
		c.remove(e)
	case valid && e.refresh != nil && e.usedSinceFetch && idle < inUseWindow && e.refreshDue(now):
		c.start(e, e.owner.name, e.refresh, Attempt{Background: true})
	default:
		c.place(e, e.owner.name, now) // The token may have expired.
		e.schedule(now)
	}
}

func (e *entry) schedule(now time.Time) {
	wait := inUseWindow
	if due := e.refreshAt.Sub(now); due > 0 {
		wait = min(wait, due)
	}
	e.timer.Reset(wait)
}
