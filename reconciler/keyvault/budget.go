package keyvault

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/credbroker/credbroker/api/brokerv1"
)

// ARM's limits for one principal in one subscription. The bursts are ten short of
// ARM's, since calls do not arrive as evenly as they leave.
const (
	readsPerSecond, readBurst   = 25, 240
	writesPerSecond, writeBurst = 10, 190
)

// A budget keeps one principal's calls within ARM's limits, without making
// workers wait: an object books a turn, and is put back in the queue until then.
// So one tenant's thousand vaults delay nobody else's.
type budget struct{ reads, writes limit }

type limit struct {
	turns *rate.Limiter // booked ahead, one for each reconcile
	calls *rate.Limiter // mirrors ARM's bucket
}

func newLimit(perSecond rate.Limit, burst int) limit {
	return limit{rate.NewLimiter(perSecond, burst), rate.NewLimiter(perSecond, burst)}
}

func (b *budget) limit(write bool) limit {
	if write {
		return b.writes
	}
	return b.reads
}

// Do makes a budget a policy of the Azure SDK. Its wait is short, because no turn
// starts while the budget is overdrawn.
func (b *budget) Do(request *policy.Request) (*http.Response, error) {
	raw := request.Raw()
	calls := b.limit(raw.Method != http.MethodGet).calls
	if err := calls.Wait(raw.Context()); err != nil {
		return nil, err
	}
	reply, err := request.Next()
	if err == nil && reply.StatusCode == http.StatusTooManyRequests {
		throttledTotal.Inc()
		// Someone else, or this process before a restart, has emptied ARM's bucket.
		calls.AllowN(time.Now(), max(0, int(calls.Tokens())))
	}
	return reply, err
}

// scarce reports whether reads are running out, so that optional ones should be saved.
func (b *budget) scarce() bool { return b.reads.calls.Tokens() < readBurst/2 }

// overdrawn reports whether more than a few calls are waiting.
func (b *budget) overdrawn() bool {
	return min(b.reads.calls.Tokens(), b.writes.calls.Tokens()) < -writesPerSecond
}

// A turn is an object's place in the line for a budget.
type turn struct {
	budget *budget
	write  bool
	at     time.Time
}

// await books a turn if there is none, and returns how long until it comes. Zero uses it up.
func (t *turn) await(b *budget, write bool) time.Duration {
	if t.budget != b || t.write != write {
		delay := b.limit(write).turns.Reserve().Delay()
		*t = turn{b, write, time.Now().Add(delay)}
	}
	if wait := time.Until(t.at); wait > 0 {
		return wait
	}
	if b.overdrawn() {
		return time.Second/2 + rand.N(time.Second)
	}
	*t = turn{}
	return 0
}

type budgets struct {
	mu     sync.Mutex // makes looking up and adding one step
	recent *cache.Expiring
}

func newBudgets() *budgets { return &budgets{recent: cache.NewExpiring()} }

func (all *budgets) of(identity *brokerv1.Identity) *budget {
	key := strings.ToLower(identity.GetSubscriptionId() + "/" + identity.GetClientId())
	all.mu.Lock()
	defer all.mu.Unlock()
	b, ok := all.recent.Get(key)
	if !ok {
		b = &budget{newLimit(readsPerSecond, readBurst), newLimit(writesPerSecond, writeBurst)}
	}
	all.recent.Set(key, b, time.Hour)
	return b.(*budget)
}
