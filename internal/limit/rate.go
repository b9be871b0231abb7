// Package limit has the three ways of sharing something among callers or tenants: a Rate, a
// Semaphore and a Quota. Each is kept by key, takes memory only for the keys in use, and is safe
// for concurrent use.
package limit

import (
	"maps"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Rate is a token bucket for each key.
type Rate[K comparable] struct {
	perSecond float64
	burst     int

	mu      sync.Mutex // guards the fields below
	buckets map[K]*rate.Limiter
	pruneAt int // the number of buckets at which full ones are dropped
}

// NewRate returns buckets that hold burst tokens and gain perSecond.
func NewRate[K comparable](perSecond, burst float64) *Rate[K] {
	return &Rate[K]{perSecond: perSecond, burst: int(min(math.Ceil(burst), math.MaxInt32)), buckets: map[K]*rate.Limiter{}}
}

// Allow takes a token from key's bucket, if it has one.
func (r *Rate[K]) Allow(key K) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bucket(key).Allow()
}

// IsEmpty reports whether Allow would fail. It takes no token.
func (r *Rate[K]) IsEmpty(key K) bool { return r.Tokens(key) < 1 }

// Tokens returns how many tokens key's bucket has. A debt is negative.
func (r *Rate[K]) Tokens(key K) float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if bucket := r.buckets[key]; bucket != nil {
		return bucket.Tokens()
	}
	return float64(r.burst)
}

// Reserve takes a token in advance, and returns how long to wait before using it. If the wait would
// exceed longest, Reserve takes no token and returns false.
func (r *Rate[K]) Reserve(key K, longest time.Duration) (wait time.Duration, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	reservation := r.bucket(key).ReserveN(now, 1)
	if wait = reservation.DelayFrom(now); wait > longest {
		reservation.CancelAt(now)
		return 0, false
	}
	return wait, true
}

// Spend takes tokens for work that is already done. The bucket may go into debt.
func (r *Rate[K]) Spend(key K, tokens int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; tokens > 0; tokens -= r.burst {
		r.bucket(key).ReserveN(time.Now(), min(tokens, r.burst))
	}
}

// RetryAfter is how long to tell a refused caller to wait.
func (r *Rate[K]) RetryAfter() time.Duration {
	return max(time.Duration(float64(time.Second)/r.perSecond), 100*time.Millisecond)
}

func (r *Rate[K]) bucket(key K) *rate.Limiter {
	if bucket := r.buckets[key]; bucket != nil {
		return bucket
	}
	// A full bucket can be dropped, since a new bucket starts full. Pruning only when the number of
	// buckets has doubled keeps the average cost constant.
	if len(r.buckets) >= r.pruneAt {
		maps.DeleteFunc(r.buckets, func(_ K, bucket *rate.Limiter) bool { return bucket.Tokens() >= float64(r.burst) })
		r.pruneAt = 2*len(r.buckets) + 64
	}
	bucket := rate.NewLimiter(rate.Limit(r.perSecond), r.burst)
	r.buckets[key] = bucket
	return bucket
}
