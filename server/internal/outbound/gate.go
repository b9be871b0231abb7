// Package outbound is what every call to a cloud goes through: limits that keep one
// tenant from delaying another, and an HTTP client that trusts no reply too far.
package outbound

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
)

const (
	// Together these keep one replica under STS's quota of 600 calls in any second.
	callsPerSecond = 500
	callBurst      = 50

	// It takes 64 lanes, all hung, to delay a 65th.
	callsInLane = 16
	callsInAll  = 1024

	callTimeout = 10 * time.Second
)

// Gate limits the calls to one cloud, overall and in each lane.
type Gate struct {
	observe func(took time.Duration, err error)
	rate    *rate.Limiter
	slots   chan struct{}

	mu    sync.Mutex // guards lanes, and each lane's users
	lanes map[string]*lane
}

type lane struct {
	slots chan struct{}
	users int
}

// NewGate returns a Gate that reports each call that it lets through to observe.
func NewGate(observe func(took time.Duration, err error)) *Gate {
	return &Gate{
		observe: observe,
		rate:    rate.NewLimiter(callsPerSecond, callBurst),
		slots:   make(chan struct{}, callsInAll),
		lanes:   map[string]*lane{},
	}
}

// Call waits for room in the named lane and overall, and then runs call under a
// deadline. call must not wait for another Call, which could be queued behind it.
func (g *Gate) Call(ctx context.Context, laneName string, call func(context.Context) error) error {
	l := g.join(laneName)
	defer g.leave(laneName, l)
	for _, slots := range [...]chan struct{}{l.slots, g.slots} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return crowded(laneName, ctx.Err())
		}
	}
	if err := g.rate.Wait(ctx); err != nil {
		return crowded(laneName, err)
	}

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	start := time.Now()
	err := call(ctx)
	g.observe(time.Since(start), err)
	return err
}

func crowded(lane string, cause error) error {
	return refusal.New(brokerv1.ReasonCloudUnavailable, "", "too many calls to the cloud are waiting for %s: try again", lane).Because(cause)
}

func (g *Gate) join(name string) *lane {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.lanes[name]
	if l == nil {
		l = &lane{slots: make(chan struct{}, callsInLane)}
		g.lanes[name] = l
	}
	l.users++
	return l
}

func (g *Gate) leave(name string, l *lane) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.users--; l.users == 0 {
		delete(g.lanes, name)
	}
}
