package cloudsim

import (
	"net/http"
	"strings"

	"golang.org/x/time/rate"
)

// ARM's limit on writes. Each principal has its own limits in each subscription.
const (
	WritesPerSecond = 10
	WriteBurst      = 200
)

const readsPerSecond, readBurst = 25, 250

type bucketKey struct {
	subscription, clientID string
	write                  bool
}

func (a *ARM) bucketOf(r armRequest, token Token) *rate.Limiter {
	key := bucketKey{strings.ToLower(r.subscription), token.ClientID, r.Method != http.MethodGet}
	switch {
	case a.buckets[key] != nil:
	case key.write:
		a.buckets[key] = rate.NewLimiter(WritesPerSecond, WriteBurst)
	default:
		a.buckets[key] = rate.NewLimiter(readsPerSecond, readBurst)
	}
	return a.buckets[key]
}

// Throttled returns how many calls the rate limits have refused.
func (a *ARM) Throttled() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.throttled
}
