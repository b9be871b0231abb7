package server

import (
	"maps"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
)

// limits enforces Limits on each caller.
type limits struct {
	requests, fetches                   *budgets
	consistentReads, allConsistentReads *budgets
	streams                             *streamCounts
}

func newLimits(l Limits) *limits {
	return &limits{
		requests:           newBudgets(l.RequestRate, 1, "requests", "--caller-request-rate"),
		consistentReads:    newBudgets(l.ConsistentReadRate, 10, "consistent reads", "--caller-consistent-read-rate"),
		allConsistentReads: newBudgets(4*l.ConsistentReadRate, 10, "consistent reads in all", "--caller-consistent-read-rate"),
		fetches:            newBudgets(l.FetchRate, 25, "requests that need a call to the cloud", "--caller-fetch-rate"),
		streams:            &streamCounts{most: l.Streams, byCaller: map[string]int{}},
	}
}

// limitKey is whose budget is spent. What is costly is counted for each namespace, so
// one tenant cannot use up the share of a controller that serves many.
type limitKey struct{ caller, namespace string }

// budgets is a token bucket for each key. A nil *budgets allows everything.
type budgets struct {
	perSecond  float64
	burst      int
	what, flag string

	mu      sync.Mutex // guards the fields below
	buckets map[limitKey]*rate.Limiter
	sweepAt int // the number of buckets at which full ones are dropped
}

func newBudgets(perSecond, burstSeconds float64, what, flag string) *budgets {
	if perSecond == 0 {
		return nil
	}
	burst := int(min(math.Ceil(perSecond*burstSeconds), math.MaxInt32))
	return &budgets{perSecond: perSecond, burst: burst, what: what, flag: flag, buckets: map[limitKey]*rate.Limiter{}}
}

func (b *budgets) spend(key limitKey) error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	bucket := b.buckets[key]
	if bucket == nil {
		b.sweep()
		bucket = rate.NewLimiter(rate.Limit(b.perSecond), b.burst)
		b.buckets[key] = bucket
	}
	if bucket.Allow() {
		return nil
	}
	return refusal.New(brokerv1.ReasonRateLimited, "", "%s has made too many %s: slow down, or raise the broker's %s", key.caller, b.what, b.flag).
		After(max(time.Duration(float64(time.Second)/b.perSecond), 100*time.Millisecond))
}

// sweep drops the buckets that are as good as new, once their number has doubled.
func (b *budgets) sweep() {
	if len(b.buckets) >= b.sweepAt {
		maps.DeleteFunc(b.buckets, func(_ limitKey, bucket *rate.Limiter) bool { return bucket.Tokens() >= float64(b.burst) })
		b.sweepAt = 2*len(b.buckets) + 64
	}
}

type streamCounts struct {
	most int

	mu       sync.Mutex // guards the fields below
	byCaller map[string]int
	all      int
}

func (s *streamCounts) open(caller string) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byCaller[caller] >= s.most {
		return nil, refusal.New(brokerv1.ReasonRateLimited, "",
			"%s already has %d streams open: close some, or raise the broker's --caller-streams", caller, s.most)
	}
	s.byCaller[caller]++
	s.all++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.all--
		if s.byCaller[caller]--; s.byCaller[caller] == 0 {
			delete(s.byCaller, caller)
		}
	}, nil
}

func (s *streamCounts) total() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all
}
