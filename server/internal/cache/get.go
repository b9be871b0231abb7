package cache

import (
	"context"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
)

// Get returns the token for a key, or a refusal. If ctx ends, the fetch that it was
// waiting for goes on for the others.
func (c *Cache) Get(ctx context.Context, req Request) (Result, error) {
	for {
		answer := c.lookUp(&req)
		f := answer.flight
		if f == nil {
			return answer.Result, answer.err
		}
		var impatient <-chan time.Time
		if answer.optional {
			impatient = time.After(patience(ctx))
		}
		select {
		case <-f.done:
		case <-impatient:
			req.MinValidity = 0
			continue
		case <-ctx.Done():
			return Result{}, refusal.New(brokerv1.ReasonCloudUnavailable, "",
				"the cloud has not answered yet: try again").After(firstBackoff).Because(ctx.Err())
		}
		switch {
		case f.err == nil && (answer.started || req.Claims == ""):
			return f.result, nil
		case f.err != nil && answer.started && (!answer.optional || !f.passing):
			return Result{}, f.err
		}
		// The fetch was another's, or only for min_validity. The entry has the answer now.
	}
}

// patience is how long a caller waits for a better token than the valid one at hand.
func patience(ctx context.Context) time.Duration {
	const longest = 5 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		return min(time.Until(deadline)/2, longest)
	}
	return longest
}

// answer is a token, a refusal, or a fetch to wait for.
type answer struct {
	Result
	err error

	flight   *flight
	started  bool // by this request
	optional bool // there is a valid token, which misses only min_validity
}

func (c *Cache) lookUp(req *Request) answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, e := time.Now(), c.entries[req.Key]
	if c.closed {
		return answer{err: errClosed}
	}
	if e == nil {
		// Before there is an entry, or a flood that is turned away would still evict others.
		if err := req.admit(); err != nil {
			return answer{err: err}
		}
		e = c.add(req.Key)
		c.use(e, req, now)
		return answer{flight: c.start(e, Attempt{Forced: req.Claims != "", Claims: req.Claims}), started: true}
	}

	c.use(e, req, now)
	switch held := e.token.usable(now); {
	case req.Claims != "" || held && req.RejectedFingerprint == e.token.fingerprint:
		return c.replaceToken(e, req, now)
	case !held:
		return c.fetchFor(e, req, Attempt{}, now)
	case !e.token.outlasts(now, req.MinValidity) && (e.flight != nil || !now.Before(e.mayForceAt) && !now.Before(e.reservedUntil)):
		if better := c.fetchFor(e, req, Attempt{Forced: true}, now); better.err == nil {
			better.optional = true
			return better
		}
	case e.flight == nil && !now.Before(e.refreshAt):
		c.start(e, Attempt{Background: true})
	}
	return answer{Result: e.hit(now)}
}

// replaceToken answers a caller to whom the cached token is of no use.
func (c *Cache) replaceToken(e *entry, req *Request, now time.Time) answer {
	if e.flight != nil || !now.Before(e.mayForceAt) {
		return c.fetchFor(e, req, Attempt{Forced: true, Claims: req.Claims}, now)
	}
	if e.token.usable(now) && (req.Claims == "" || req.Claims == e.claims) {
		return answer{Result: e.hit(now)} // There is no better token to be had.
	}
	// A caller whose min_validity can never be met would otherwise take every turn.
	e.reservedUntil = e.mayForceAt.Add(forceInterval)
	return answer{err: refusal.New(brokerv1.ReasonRateLimited, "",
		"options.azure.claims can force a new token only once in %v: try again", forceInterval).After(e.mayForceAt.Sub(now))}
}

// fetchFor joins the fetch under way, or starts one unless the last failed just now.
func (c *Cache) fetchFor(e *entry, req *Request, attempt Attempt, now time.Time) answer {
	if e.flight != nil {
		return answer{flight: e.flight}
	}
	if e.failure != nil && now.Before(e.retryAt) {
		return answer{err: e.failure.After(e.retryAt.Sub(now))}
	}
	if err := req.admit(); err != nil {
		return answer{err: err}
	}
	return answer{flight: c.start(e, attempt), started: true}
}
