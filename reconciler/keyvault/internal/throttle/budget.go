// Package throttle shares the API server and Azure's rate limits among namespaces.
// An object that must wait goes back into the work queue, so that it does not occupy a worker.
package throttle

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/retry"
)

const (
	// reservationsPerNamespace is how many turns a namespace can reserve ahead of another namespace
	// that uses the same identity.
	reservationsPerNamespace = 24
	// longestCallWait is short, so that a reconcile does not write on the basis of an old read.
	longestCallWait = 10 * time.Second
)

// ErrRateLimited is the error of a call that was not made.
var ErrRateLimited = errors.New("the identity has used up its share of the rate limit")

// An armLimit is ARM's limit on the reads, or the writes, of each principal in each subscription.
type armLimit struct {
	perSecond, burst float64

	turns    *limit.Rate[string] // by principal; reserved in advance, one for each reconcile
	calls    *limit.Rate[string] // by principal; mirrors ARM's bucket
	reserved *limit.Semaphore    // by queue; turns that have not started
	overflow *limit.Rate[string] // by queue; spaces out the objects that could not reserve a turn yet
}

func newARMLimit(perSecond, burst float64) *armLimit {
	return &armLimit{
		perSecond: perSecond,
		burst:     burst,
		turns:     limit.NewRate[string](perSecond, burst),
		calls:     limit.NewRate[string](perSecond, burst),
		reserved:  limit.NewSemaphore(reservationsPerNamespace),
		overflow:  limit.NewRate[string](perSecond, 1),
	}
}

type cloudLimits struct{ reads, writes *armLimit }

// Budgets holds the Budget of each principal and namespace.
type Budgets struct {
	public, china cloudLimits
	onThrottled   func()
}

// NewBudgets returns budgets that call onThrottled whenever ARM answers 429.
func NewBudgets(onThrottled func()) *Budgets {
	return &Budgets{
		// The bursts are ten short of ARM's, since calls do not arrive as evenly as they leave.
		public: cloudLimits{newARMLimit(25, 240), newARMLimit(10, 190)},
		// China allows 12,000 reads and 1,200 writes an hour. A burst and an hour's refill stay just below that.
		china:       cloudLimits{newARMLimit(3, 1100), newARMLimit(0.3, 110)},
		onThrottled: onThrottled,
	}
}

// For returns a namespace's Budget as an identity. ARM's audience tells which cloud's limits apply.
func (all *Budgets) For(namespace string, identity *brokerv1.Identity, armAudience string) Budget {
	limits := all.public
	if strings.Contains(armAudience, ".chinacloudapi.cn") {
		limits = all.china
	}
	principal := strings.ToLower(identity.GetSubscriptionId() + "/" + identity.GetClientId())
	return Budget{limits, principal, principal + "/" + namespace, all.onThrottled}
}

// A Budget keeps a namespace's calls as one principal within ARM's limits.
type Budget struct {
	cloudLimits
	principal, queue string // the keys of the limits
	onThrottled      func()
}

func (b Budget) choose(write bool) *armLimit {
	if write {
		return b.writes
	}
	return b.reads
}

// Do makes a Budget a policy of the Azure SDK. Its wait is short, because no turn
// starts while other calls are waiting.
func (b Budget) Do(request *policy.Request) (*http.Response, error) {
	calls, ctx := b.choose(request.Raw().Method != http.MethodGet).calls, request.Raw().Context()
	wait, ok := calls.Reserve(b.principal, longestCallWait)
	if !ok {
		return nil, ErrRateLimited
	}
	if !retry.Sleep(ctx, wait) {
		return nil, ctx.Err()
	}
	reply, err := request.Next()
	if err == nil && reply.StatusCode == http.StatusTooManyRequests {
		b.onThrottled()
		// Someone else, or this process before a restart, has emptied ARM's bucket.
		calls.Spend(b.principal, int(calls.Tokens(b.principal)))
	}
	return reply, err
}

// LowOnReads reports whether reads are running out, so that optional ones should be skipped.
func (b Budget) LowOnReads() bool { return b.reads.calls.Tokens(b.principal) < b.reads.burst/2 }

// exhausted reports whether more than a second's worth of calls are waiting.
func (b Budget) exhausted(l *armLimit) bool { return l.calls.Tokens(b.principal) < -l.perSecond }

// A Turn is an object's reservation in a Budget. The zero value has none.
type Turn struct {
	limit    *armLimit
	queue    string
	at       time.Time
	reserved bool // if false, at is when to try again
}

// reserve returns a turn or, if the namespace has too many, a time to try again.
func (b Budget) reserve(l *armLimit) Turn {
	release, ok := l.reserved.TryAcquire(b.queue)
	if !ok {
		return Turn{l, b.queue, time.Now().Add(time.Second/2 + reserve(l.overflow, b.queue)), false}
	}
	wait := reserve(l.turns, b.principal)
	if wait > 0 {
		time.AfterFunc(wait, release)
	} else {
		release()
	}
	return Turn{l, b.queue, time.Now().Add(wait), true}
}

// Delay reserves a turn unless one is reserved already, and returns how long until the turn starts.
// Zero means that the turn has started, and is used up.
func (t *Turn) Delay(b Budget, write bool) time.Duration {
	if l := b.choose(write); t.limit != l || t.queue != b.queue || !t.reserved && time.Until(t.at) <= 0 {
		*t = b.reserve(l)
	}
	if wait := time.Until(t.at); wait > 0 {
		return wait
	}
	if !t.reserved || b.exhausted(b.reads) || b.exhausted(b.writes) {
		return time.Second/2 + rand.N(time.Second)
	}
	*t = Turn{}
	return 0
}
