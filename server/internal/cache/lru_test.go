package cache

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/resolver/plan"
)

// request is for one of an owner's keys, whose fetch gives a token of size bytes, or
// fails if that is 0.
func request(owner string, n, size int) Request {
	credential := plan.Azure{Common: plan.Common{Source: owner}, Scope: fmt.Sprint(n)}
	return Request{Key: credential.Key(), Owner: owner, Fetch: func(context.Context, Attempt) (*Token, error) {
		if size == 0 {
			return nil, outage
		}
		return &Token{AccessToken: secret.New(strings.Repeat("t", size)), ExpiresAt: time.Now().Add(time.Hour)}, nil
	}}
}

func (c *Cache) fill(t *testing.T, owner string, keys, size int) {
	for n := range keys {
		if _, err := c.Get(t.Context(), request(owner, n, size)); (err != nil) != (size == 0) {
			t.Fatalf("got %v", err)
		}
	}
}

// tokensOf counts the tokens that are cached for an owner's first keys.
func (c *Cache) tokensOf(owner string, keys int) (cached int) {
	for n := range keys {
		if _, ok := c.Peek(request(owner, n, 0).Key, Freshness{}); ok {
			cached++
		}
	}
	return cached
}

func TestFailuresEvictNoTokenAndAreBoundedThemselves(t *testing.T) {
	const capacity = 1000
	c := New(capacity)
	defer c.Close()
	c.fill(t, "a", capacity, 1)
	c.fill(t, "b", capacity+100, 0)
	if tokens := c.tokensOf("a", capacity); tokens != capacity || c.Len() != 2*capacity {
		t.Errorf("%d tokens are left, among %d entries", tokens, c.Len())
	}
}

func TestAFullCacheEvictsFromItsLargestOwner(t *testing.T) {
	c := New(100)
	defer c.Close()
	c.fill(t, "small", 10, 1)
	c.fill(t, "early", 200, 1)
	c.fill(t, "late", 200, 1)
	small, early, late := c.tokensOf("small", 10), c.tokensOf("early", 200), c.tokensOf("late", 200)
	if small != 10 || min(early, late) < 44 || c.Len() != 100 {
		t.Errorf("the owners have %d, %d and %d of %d", small, early, late, c.Len())
	}
}

func TestAnOwnerGetsATenthOfALargeCacheAndLessWithLargeTokens(t *testing.T) {
	for size, want := range map[int]int{1500: 2000, 15 << 10: 500} {
		c := New(20_000)
		c.fill(t, "a", 2100, size)
		if c.Len() != want {
			t.Errorf("tokens of %d bytes take %d entries, want %d", size, c.Len(), want)
		}
		c.Close()
	}
}

func TestAmongEqualOwnersTheLeastRecentlyUsedIsEvicted(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		for _, owner := range []string{"a", "b", "c", "a", "d"} {
			c.fill(t, owner, 1, 1)
			time.Sleep(time.Second)
		}
		if c.tokensOf("b", 1) != 0 || c.Len() != 3 {
			t.Error("b was not the one to be evicted")
		}
	})
}

func TestRandomUseKeepsTheCacheBoundedAndThenEmptiesIt(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 2000 {
			req := request(fmt.Sprint(random.IntN(4)), random.IntN(3), random.IntN(3)*3000)
			req.Refresh, req.MinValidity = req.Fetch, time.Duration(random.IntN(2))*time.Hour
			_, _ = c.Get(t.Context(), req)
			time.Sleep(time.Duration(random.IntN(300)) * time.Second)
			synctest.Wait()
			if c.Len() > 6 {
				t.Fatalf("%d entries, for a capacity of 3 tokens and 3 failures", c.Len())
			}
		}
		time.Sleep(idleTimeout + inUseWindow)
		for _, lru := range []*fairLRU{c.tokens, c.failures} {
			if c.Len() != 0 || lru.weight != 0 || len(lru.owners) != 0 || len(lru.largest) != 0 {
				t.Errorf("%d entries are left, and %+v", c.Len(), lru)
			}
		}
	})
}

func TestAHitDoesNotAllocate(t *testing.T) {
	c := New(10)
	defer c.Close()
	req := request("a", 0, 1)
	testenv.Must(c.Get(t.Context(), req))
	allocations := testing.AllocsPerRun(100, func() {
		if _, ok := c.Peek(req.Key, Freshness{}); !ok {
			t.Error("it missed")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations for a hit", allocations)
	}
}

// BenchmarkMemory reports what an entry takes besides its token's text and its Refresh.
func BenchmarkMemory(b *testing.B) {
	const tenants = 20_000
	liveHeap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		c, before := New(tenants), liveHeap()
		for i := range tenants {
			testenv.Must(c.Get(b.Context(), request(fmt.Sprint("team-", i), 0, 1)))
		}
		b.ReportMetric((liveHeap()-before)/tenants, "B/entry")
		c.Close()
	}
}
