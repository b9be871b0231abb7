package podauth

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
)

const (
	// rememberFor is how long an answer is reused while the API server can be reached.
	rememberFor = time.Minute
	// maxRemembered takes about 15 MiB. An answer that is dropped is asked for again.
	maxRemembered = 50_000

	longestWait = 10 * time.Second
	apiTimeout  = 5 * time.Second
)

// memory reuses the API server's answers: for a minute, or for maxStaleness during an outage.
type memory[K comparable, V any] struct {
	maxStaleness time.Duration
	answers      *lru.Cache  // of answer[V]
	inOutage     atomic.Bool // the last question got no answer
	retrying     sync.Mutex
}

type answer[V any] struct {
	value            V
	askedAt, expires time.Time // expires may be zero
}

func (a answer[V]) isNewerThan(age time.Duration) bool {
	now := time.Now()
	return now.Sub(a.askedAt) < age && (a.expires.IsZero() || now.Before(a.expires))
}

// newMemory returns a memory that, if maxStaleness is zero, reuses nothing.
func newMemory[K comparable, V any](maxStaleness time.Duration) *memory[K, V] {
	return &memory[K, V]{maxStaleness: maxStaleness, answers: lru.New(maxRemembered)}
}

func (m *memory[K, V]) last(key K) answer[V] {
	value, _ := m.answers.Get(key)
	last, _ := value.(answer[V])
	return last
}

// recall returns an answer that is recent enough to use without asking.
func (m *memory[K, V]) recall(key K) (V, bool) {
	last := m.last(key)
	return last.value, last.isNewerThan(min(rememberFor, m.maxStaleness))
}

// ask returns question's answer, and remembers it until expires. Only in an outage does it return an
// older answer.
func (m *memory[K, V]) ask(key K, expires time.Time, question func() (V, error)) (V, error) {
	last := m.last(key)
	// In an outage one request at a time tries the API server, and the others do not wait for it.
	if m.inOutage.Load() && last.isNewerThan(m.maxStaleness) {
		if !m.retrying.TryLock() {
			return last.value, nil
		}
		defer m.retrying.Unlock()
	}
	askedAt := time.Now()
	value, err := question()
	wasAsked := err == nil || refusal.From(err).Reason != brokerv1.ReasonRateLimited
	if wasAsked {
		m.inOutage.Store(errors.Is(err, errOutage))
	}
	switch {
	case err == nil && m.maxStaleness > 0:
		m.answers.Add(key, answer[V]{value, askedAt, expires})
	case err != nil && m.inOutage.Load() && refusal.From(err).Temporary() && last.isNewerThan(m.maxStaleness):
		return last.value, nil
	case wasAsked:
		m.answers.Remove(key)
	}
	return value, err
}

var errOutage = refusal.New(brokerv1.ReasonNotSynced, "", "the API server did not confirm the caller's ServiceAccount: try again")

// apiFailure tells an outage from an answer that says the broker lacks a right.
func apiFailure(err error, verb, resource string) error {
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return refusal.New(brokerv1.ReasonNotSynced, "", "the API server refuses the broker: give it %s on %s", verb, resource)
	}
	return errOutage
}

// apiContext does not end when the caller leaves, because that would look like an outage.
func apiContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), apiTimeout)
}

func waitFor(ctx context.Context, slots *limit.Semaphore, key string) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	if release, err = slots.Acquire(ctx, key); err != nil {
		return nil, tooMany("requests are waiting for the API server")
	}
	return release, nil
}

func tooMany(what string) error {
	return refusal.New(brokerv1.ReasonRateLimited, "", "too many %s: try again", what).After(time.Second)
}
