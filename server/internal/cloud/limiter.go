package cloud

import (
	"context"
	"math"
	"runtime"
	"time"

	"golang.org/x/time/rate"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
)

const (
	// Together these keep one replica under STS's quota of 600 calls in any second.
	callsPerSecond = 500
	callBurst      = 50

	callsPerKey = 16
	// maxCallsInProgress counts a key's waiting calls too. It is the burst of misses that
	// a caller is allowed by default.
	maxCallsInProgress = 2500

	callTimeout = 10 * time.Second
)

// Limiter shares a resource among keys, which are namespaces or shared credentials.
// Keys take turns, so a new call waits for at most one call of each other key.
type Limiter struct {
	what   string // the resource's name, for messages
	reason brokerv1.Reason
	rate   *rate.Limiter
	calls  *limit.Quota // in progress or waiting
	// A call takes one of its key's slots, then its key's turn in the queue that all keys share, and
	// then one of the slots that all keys share.
	keySlots, turns, slots *limit.Semaphore
	// After a call, its key's slot stays taken for restFactor times as long as it took.
	restFactor int
	// isLocal is set if a call sends nothing. It then skips the precondition, which can wait for a
	// tenant's certificate, and would do so in one of very few slots.
	isLocal bool
}

// newCloudLimiter returns a Limiter that delays a key only if the calls of 64 other keys all hang.
func newCloudLimiter(service string) *Limiter {
	return newLimiter("calls to "+service, brokerv1.ReasonCloudUnavailable, 64*callsPerKey, callsPerKey)
}

// NewSigningLimiter returns a Limiter that gives signing a quarter of the CPUs, or at
// least one, and gives each key a quarter of one.
func NewSigningLimiter() *Limiter {
	l := newLimiter("certificate signatures", brokerv1.ReasonCloudUnavailable, max(runtime.GOMAXPROCS(0)/4, 1), 1)
	l.restFactor, l.isLocal = 3, true
	return l
}

func newLimiter(what string, reason brokerv1.Reason, slots, slotsPerKey int) *Limiter {
	return &Limiter{
		what: what, reason: reason, rate: rate.NewLimiter(callsPerSecond, callBurst), calls: limit.NewQuota(maxCallsInProgress, math.MaxInt),
		keySlots: limit.NewSemaphore(slotsPerKey), turns: limit.NewSemaphore(1), slots: limit.NewSemaphore(slots),
	}
}

// Do waits for key's turn, and then runs call under a deadline. call must not wait for
// another Do, which could be queued behind it.
func (l *Limiter) Do(ctx context.Context, key string, call func(context.Context) error) error {
	if !l.calls.Acquire(key, 1) {
		return refusal.New(l.reason, "", "%s is at its limit of %d waiting %s: try again", key, maxCallsInProgress, l.what)
	}
	defer l.calls.Release(key, 1)
	release, err := l.acquire(ctx, key)
	if err != nil {
		return refusal.New(l.reason, "", "too many %s are waiting for %s: try again", l.what, key).Because(err)
	}
	defer release()

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if check, ok := ctx.Value(preconditionKey{}).(func(context.Context) error); ok && !l.isLocal {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return call(ctx)
}

type preconditionKey struct{}

// WithPrecondition returns a context under which each Do that sends a request, once it has its turn,
// runs check first. If that fails, Do returns its error.
func WithPrecondition(ctx context.Context, check func(context.Context) error) context.Context {
	return context.WithValue(ctx, preconditionKey{}, check)
}

// acquire takes one of the key's slots and one of the shared ones, or neither.
func (l *Limiter) acquire(ctx context.Context, key string) (release func(), err error) {
	releaseKeySlot, err := l.keySlots.Acquire(ctx, key)
	if err != nil {
		return nil, err
	}
	releaseSlot, err := l.acquireInTurn(ctx, key)
	if err != nil {
		releaseKeySlot()
		return nil, err
	}
	started := time.Now()
	return func() {
		releaseSlot()
		time.AfterFunc(time.Duration(l.restFactor)*time.Since(started), releaseKeySlot)
	}, nil
}

func (l *Limiter) acquireInTurn(ctx context.Context, key string) (release func(), err error) {
	endTurn, err := l.turns.Acquire(ctx, key)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	if release, err = l.slots.Acquire(ctx, ""); err != nil {
		return nil, err
	}
	if err := l.rate.Wait(ctx); err != nil {
		release()
		return nil, err
	}
	return release, nil
}
