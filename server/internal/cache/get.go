package cache

import (
	"context"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Peek returns the cached token if Get would return it without starting a fetch. Peek does not
// allocate, so a hit need not build a Request.
func (c *Cache) Peek(key plan.Key, fresh Freshness) (Result, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, e := time.Now(), c.entries[key]
	if e == nil || !e.token.usable(now) || fresh.rejects(e.token) || !e.token.validFor(now, fresh.MinValidity) || e.refreshDue(now) {
		return Result{}, false
	}
	e.use(now)
	return e.hit(now), true
}

// Get returns the token for a key, or a refusal. If ctx ends, the fetch continues for other callers.
func (c *Cache) Get(ctx context.Context, req Request) (Result, error) {
	for {
		found := c.lookUp(&req)
		f := found.pending
		if f == nil {
			return found.Result, found.err
		}
		var timeout <-chan time.Time
		if found.optional {
			timeout = time.After(maxWait(ctx))
		}
		select {
		case <-f.done:
		case <-timeout:
			req.MinValidity = 0
			continue
		case <-ctx.Done():
			return Result{}, refusal.New(brokerv1.ReasonCloudUnavailable, "",
				"the cloud has not answered yet: try again").After(firstBackoff).Because(ctx.Err())
		}
		switch {
		case f.err == nil && (found.started || req.Claims == ""):
			return f.result, nil
		case f.superseded:
			// This request's plan may be out of date too, so it must not start a fetch.
			return Result{}, f.err
		case f.err != nil && found.started && (!found.optional || !f.temporary):
			return Result{}, f.err
		}
		// Another request started the fetch, or it was only for min_validity. The entry has the answer now.
	}
}

// maxWait is how long a caller waits for a longer-lived token when the cached token is still valid.
func maxWait(ctx context.Context) time.Duration {
	const longest = 5 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		return min(time.Until(deadline)/2, longest)
	}
	return longest
}

// lookupResult is a token, a refusal, or a fetch to wait for.
type lookupResult struct {
	Result
	err error

	pending  *pendingFetch
	started  bool // by this request
	optional bool // there is a valid token, which misses only min_validity
}

func (c *Cache) lookUp(req *Request) lookupResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, e := time.Now(), c.entries[req.Key]
	if c.closed {
		return lookupResult{err: errClosed}
	}
	if e == nil {
		// Admit the request before adding an entry, so that refused requests take no memory.
		if err := req.admit(); err != nil {
			return lookupResult{err: err}
		}
		e = c.add(req.Key, now)
		return lookupResult{pending: c.startFor(e, req, Attempt{Forced: req.Claims != "", Claims: req.Claims}), started: true}
	}

	e.use(now)
	switch valid := e.token.usable(now); {
	case req.Claims != "" || valid && req.rejects(e.token):
		return c.replaceToken(e, req, now)
	case !valid:
		return c.fetchFor(e, req, Attempt{}, now)
	case !e.token.validFor(now, req.MinValidity) && (e.pending != nil || !now.Before(e.mayForceAt) && !now.Before(e.reservedUntil)):
		if better := c.fetchFor(e, req, Attempt{Forced: true}, now); better.err == nil {
			better.optional = true
			return better
		}
	case e.refreshDue(now):
		c.startFor(e, req, Attempt{Background: true})
	}
	return lookupResult{Result: e.hit(now)}
}

// replaceToken answers a caller that has rejected the cached token, or that sends claims.
func (c *Cache) replaceToken(e *entry, req *Request, now time.Time) lookupResult {
	if e.pending != nil || !now.Before(e.mayForceAt) {
		return c.fetchFor(e, req, Attempt{Forced: true, Claims: req.Claims}, now)
	}
	if e.token.usable(now) && (req.Claims == "" || req.Claims == e.claims) {
		return lookupResult{Result: e.hit(now)} // There is no better token to be had.
	}
	// A caller whose min_validity can never be met would otherwise take every turn.
	e.reservedUntil = e.mayForceAt.Add(forceInterval)
	return lookupResult{err: refusal.New(brokerv1.ReasonRateLimited, "",
		"options.azure.claims can force a new token only once in %v: try again", forceInterval).After(e.mayForceAt.Sub(now))}
}

// fetchFor joins the fetch in progress. Otherwise it starts a fetch, unless the entry is backing
// off after a failure.
func (c *Cache) fetchFor(e *entry, req *Request, attempt Attempt, now time.Time) lookupResult {
	if e.pending != nil {
		return lookupResult{pending: e.pending}
	}
	if e.failure != nil && now.Before(e.retryAt) {
		return lookupResult{err: e.failure.After(e.retryAt.Sub(now))}
	}
	if err := req.admit(); err != nil {
		return lookupResult{err: err}
	}
	return lookupResult{pending: c.startFor(e, req, attempt), started: true}
}
