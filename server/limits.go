package server

import (
	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/connlimit"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
)

const (
	// maxCallMemory bounds the memory of one caller's calls in progress. It allows over 5,000 typical calls.
	maxCallMemory = 128 << 20
	// callOverhead is what a call takes beside its request: a goroutine's stack, and headers.
	callOverhead     = 24 << 10
	maxCalls         = maxCallMemory / callOverhead
	usualRequestSize = 1 << 10
)

// limits enforces Limits on each caller.
type limits struct {
	requests, podRequests, fetches      *rateLimiter
	consistentReads, allConsistentReads *rateLimiter
	streams, callMemory                 *quota
	unfinishedStreams                   *quota
	connections                         *connlimit.Pool

	refusalLines    *limit.Rate[limitKey]
	allRefusalLines *limit.Rate[string]
}

func newLimits(l Limits, m *metrics) *limits {
	unfinished := (l.Streams + maxCalls) * 5 / 4 // The rest is for refusals on their way.
	return &limits{
		connections:        connlimit.NewPool(l.Connections, 35, m.evictions.Inc),
		requests:           newRateLimiter(l.RequestRate, 1, "requests", "--caller-request-rate"),
		podRequests:        newRateLimiter(l.PodRequestRate, 60, "requests for one namespace", "--pod-request-rate"),
		consistentReads:    newRateLimiter(l.ConsistentReadRate, 10, "consistent reads", "--caller-consistent-read-rate"),
		allConsistentReads: newRateLimiter(4*l.ConsistentReadRate, 10, "consistent reads in all", "--caller-consistent-read-rate"),
		fetches:            newRateLimiter(l.FetchRate, 25, "requests that need a call to the cloud", "--caller-fetch-rate"),
		streams:            newQuota(l.Streams, 2*l.Streams, "streams open: close some, or raise the broker's --caller-streams"),
		callMemory:         newQuota(maxCallMemory, maxCallMemory*3/2, "bytes in calls in progress: make fewer at once"),
		unfinishedStreams:  newQuota(unfinished, 2*unfinished, "calls whose replies it has not taken"),
		refusalLines:       limit.NewRate[limitKey](10, 1000),
		allRefusalLines:    limit.NewRate[string](20, 2500),
	}
}

// limitKey names a token bucket. Costly requests are counted for each namespace, so that
// one tenant cannot use up the share of a controller that serves many.
type limitKey struct{ caller, namespace string }

func (l *limits) allowConsistentRead(key limitKey) error {
	if err := l.consistentReads.allow(key); err != nil {
		return err
	}
	return l.allConsistentReads.allow(limitKey{caller: key.caller})
}

// allowRefusalLine reports whether a refusal is written to the audit log. Otherwise any
// caller could fill that log, and so stop everyone's tokens.
func (l *limits) allowRefusalLine(key limitKey) bool {
	return l.refusalLines.Allow(key) && l.allRefusalLines.Allow(key.caller)
}

// rateLimiter refuses what exceeds a rate. A nil *rateLimiter allows everything.
type rateLimiter struct {
	buckets    *limit.Rate[limitKey]
	what, flag string
}

func newRateLimiter(perSecond, burstSeconds float64, what, flag string) *rateLimiter {
	if perSecond == 0 {
		return nil
	}
	return &rateLimiter{limit.NewRate[limitKey](perSecond, perSecond*burstSeconds), what, flag}
}

func (r *rateLimiter) allow(key limitKey) error {
	if r == nil || r.buckets.Allow(key) {
		return nil
	}
	return refusal.New(brokerv1.ReasonRateLimited, "", "%s has made too many %s: slow down, or raise the broker's %s", key.caller, r.what, r.flag).
		After(r.buckets.RetryAfter())
}
