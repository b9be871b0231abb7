package broker

import (
	"cmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
)

// Rates are how many of each a caller may have in a second, as in server.Limits. Zero is no limit.
type Rates struct{ Requests, PodTokens, Fetches, ConsistentReads float64 }

type limits struct {
	requests, podTokens, fetches        *rate
	consistentReads, allConsistentReads *rate
	byMethod                            map[Method]*rate
	refusalLines, allRefusalLines       *limit.Rate[limitKey]
}

func newLimits(r Rates) *limits {
	raise := func(flag string) string { return "slow down, or raise the broker's " + flag }
	l := &limits{
		requests:           newRate(r.Requests, r.Requests, "requests", raise("--caller-request-rate")),
		podTokens:          newRate(r.PodTokens, 60*r.PodTokens, "requests for one namespace", raise("--pod-request-rate")),
		fetches:            newRate(r.Fetches, 25*r.Fetches, "requests that need a call to the cloud", raise("--caller-fetch-rate")),
		consistentReads:    newRate(r.ConsistentReads, 10*r.ConsistentReads, "consistent reads", raise("--caller-consistent-read-rate")),
		allConsistentReads: newRate(4*r.ConsistentReads, 40*r.ConsistentReads, "consistent reads in all", raise("--caller-consistent-read-rate")),
		byMethod:           map[Method]*rate{},
		refusalLines:       limit.NewRate[limitKey](10, 1000),
		allRefusalLines:    limit.NewRate[limitKey](20, 2500),
	}
	for method, rules := range methods {
		l.byMethod[method] = newRate(rules.perSecond, rules.burst, "calls of "+string(method), "slow down")
	}
	return l
}

// limitKey names a token bucket. Costly requests are counted for each namespace, so that
// one tenant cannot use up the share of a controller that serves many.
type limitKey struct{ caller, namespace string }

func (c *Call) byCaller() limitKey { return limitKey{caller: c.Caller.LimitName} }

func (c *Call) byNamespace() limitKey { return limitKey{c.Caller.LimitName, c.Target.GetNamespace()} }

func (l *limits) allowCall(c *Call) error {
	return cmp.Or(l.requests.allow(c.byCaller()), l.byMethod[c.Method].allow(c.byCaller()))
}

// allowToken limits the callers that can be tenants, since each token has an audit line.
func (l *limits) allowToken(c *Call) error {
	if !c.Caller.Access.IsServiceAccount() {
		return nil
	}
	return l.podTokens.allow(c.byNamespace())
}

func (l *limits) allowFetch(c *Call) error { return l.fetches.allow(c.byNamespace()) }

func (l *limits) allowConsistentRead(c *Call) error {
	if !c.Target.GetConsistentRead() {
		return nil
	}
	if err := l.consistentReads.allow(c.byNamespace()); err != nil {
		return err
	}
	return l.allConsistentReads.allow(c.byCaller())
}

// allowRefusalLine reports whether a refusal is written to the audit log. Otherwise any
// caller could fill that log, and so stop everyone's tokens.
func (l *limits) allowRefusalLine(c *Call, namespace string) bool {
	return l.refusalLines.Allow(limitKey{c.Caller.LimitName, namespace}) && l.allRefusalLines.Allow(c.byCaller())
}

// rate refuses what exceeds it. A nil *rate allows everything.
type rate struct {
	buckets   *limit.Rate[limitKey]
	what, fix string
}

func newRate(perSecond, burst float64, what, fix string) *rate {
	if perSecond == 0 {
		return nil
	}
	return &rate{limit.NewRate[limitKey](perSecond, burst), what, fix}
}

func (r *rate) allow(key limitKey) error {
	if r == nil || r.buckets.Allow(key) {
		return nil
	}
	return refusal.New(brokerv1.ReasonRateLimited, "", "%s has made too many %s: %s", key.caller, r.what, r.fix).After(r.buckets.RetryAfter())
}
