package cache

import (
	"context"
	"errors"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
)

// Fetch gets a token from a cloud. Its context is the cache's, not a caller's. An
// error drops the cached token, unless it is Temporary or MaybeTemporary.
type Fetch func(context.Context, Attempt) (*Token, error)

// Attempt says why a Fetch is called.
type Attempt struct {
	// Forced is set if a caller wants another token than the cached one.
	Forced bool
	// Background is set if nobody is waiting.
	Background bool
	Claims     string
}

// ErrSuperseded is a Fetch's error if its request no longer resolves to the entry's key. Other
// requests may still resolve to that key, so the entry records no failure.
var ErrSuperseded = refusal.New(brokerv1.ReasonCloudUnavailable, "",
	"the credential or its grant changed while the token was being fetched: try again").After(100 * time.Millisecond)

// MaybeTemporary marks a refusal that a cloud also gives at random, on a correct setup,
// so that a valid token stays in service.
func MaybeTemporary(err error) error {
	marked := *refusal.From(err)
	marked.MaybeTemporary = true
	return &marked
}

// pendingFetch is a fetch in progress. Its results may be read once done is closed.
type pendingFetch struct {
	Attempt
	owner string
	done  chan struct{}

	result     Result
	err        *refusal.Error
	temporary  bool
	superseded bool
}

// startFor begins req's fetch. The caller holds c.mu.
func (c *Cache) startFor(e *entry, req *Request, attempt Attempt) *pendingFetch {
	e.refresh = req.Refresh
	return c.start(e, req.Owner, req.Fetch, attempt)
}

func (c *Cache) start(e *entry, owner string, fetch Fetch, attempt Attempt) *pendingFetch {
	e.pending = &pendingFetch{Attempt: attempt, owner: owner, done: make(chan struct{})}
	c.fetches.Go(func() {
		token, err := c.call(fetch, attempt)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.finishFetch(e, token, err)
	})
	return e.pending
}

func (c *Cache) call(fetch Fetch, attempt Attempt) (token *Token, err error) {
	defer func() {
		// No interceptor is above this goroutine, and one tenant must not end the process.
		if p := recover(); p != nil {
			err = refusal.FromPanic(p)
		}
	}()
	ctx, cancel := context.WithTimeout(c.ctx, fetchTimeout)
	defer cancel()
	if token, err = fetch(ctx, attempt); err != nil {
		return nil, err
	}
	token.fingerprint, token.fetchedAt = fingerprintOf(token), time.Now()
	if !token.usable(token.fetchedAt) {
		return nil, refusal.New(brokerv1.ReasonCloudUnavailable, "",
			"the cloud's token has under a minute left: check the broker's clock, and try again")
	}
	return token, nil
}

func (c *Cache) finishFetch(e *entry, token *Token, err error) {
	f, now := e.pending, time.Now()
	defer close(f.done)
	e.pending = nil
	if c.closed {
		f.err = errClosed
		return
	}
	e.record(f, token, err, now)
	c.place(e, f.owner, now)
	e.schedule(now)
}

// record applies a fetch's result to the entry, and stores it in f for the waiting requests.
func (e *entry) record(f *pendingFetch, token *Token, err error, now time.Time) {
	outcome := Miss
	if f.Forced {
		outcome, e.mayForceAt = Forced, now.Add(forceInterval)
	}
	if err == nil {
		e.succeed(token, f.Claims, now)
		f.result = e.result(outcome, now)
		return
	}

	f.err = refusal.From(err)
	f.temporary = f.err.MaybeTemporary || f.err.Temporary()
	f.superseded = errors.Is(err, ErrSuperseded)
	switch {
	case f.superseded:
		e.refresh = nil
	case f.Forced:
		// A fetch that one caller forced, perhaps with its own claims, must not cause failures for other callers.
		e.mayForceAt = now.Add(max(forceInterval, min(f.err.RetryAfter, maxRetryAfter)))
	default:
		e.fail(f.err, f.temporary, now)
		f.err = e.failure
	}
}
