package cache

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/resolver/plan"
)

var (
	outage = refusal.New(brokerv1.ReasonCloudUnavailable, "", "down")
	denial = refusal.New(brokerv1.ReasonCloudRefused, "", "no")
)

// cloud issues tokens for one key. Set its fields only while no fetch is running.
type cloud struct {
	*Cache
	t     *testing.T
	start time.Time

	mu      sync.Mutex // guards the fields below
	life    time.Duration
	latency time.Duration
	err     error
	calls   []time.Duration // since start
}

func inVirtualTime(t *testing.T, test func(*testing.T, *cloud)) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		c := &cloud{Cache: New(3), t: t, start: time.Now(), life: time.Hour}
		defer c.Close()
		test(t, c)
	})
}

func (c *cloud) fetch(ctx context.Context, _ Attempt) (*Token, error) {
	c.mu.Lock()
	c.calls = append(c.calls, time.Since(c.start))
	token := &Token{AccessToken: secret.New(fmt.Sprint("token ", len(c.calls))), ExpiresAt: time.Now().Add(c.life)}
	latency, err := c.latency, c.err
	c.mu.Unlock()
	select {
	case <-time.After(latency):
		return token, err
	case <-ctx.Done():
		return nil, outage
	}
}

func (c *cloud) set(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
}

func (c *cloud) count() int {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.calls)
}

func (c *cloud) get(fresh Freshness) (Result, error) {
	return c.Get(c.t.Context(), Request{Fetch: c.fetch, Refresh: c.fetch, Freshness: fresh})
}

func (c *cloud) mustGet(fresh Freshness) Result {
	c.t.Helper()
	got, err := c.get(fresh)
	if err != nil {
		c.t.Fatalf("after %v: %v", time.Since(c.start), err)
	}
	if left, keep := time.Until(got.ExpiresAt), time.Until(got.RefreshAt); left <= minValidity || keep <= 0 || keep > min(maxRefreshInterval, left-minValidity) {
		c.t.Fatalf("a token with %v left is to be kept for %v", left, keep)
	}
	return got
}

func TestACallerThatGivesUpEndsNobodyElsesFetch(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		c.latency = 5 * time.Second
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := c.Get(ctx, Request{Fetch: c.fetch}); err == nil {
			t.Error("it did not give up")
		}
		if got := c.mustGet(Freshness{}); got.Outcome != Miss || c.count() != 1 {
			t.Errorf("got a %s after %d calls", got.Outcome, c.count())
		}
	})
}

func TestAHungFetchDelaysNoOtherKeyAndEndsByItself(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		hung := make(chan error)
		go func() {
			_, err := c.Get(t.Context(), Request{Key: plan.Key{1}, Fetch: func(ctx context.Context, _ Attempt) (*Token, error) { <-ctx.Done(); return nil, outage }})
			hung <- err
		}()
		synctest.Wait()
		c.mustGet(Freshness{})
		if time.Since(c.start) > 0 {
			t.Error("another key waited")
		}
		if err := <-hung; err == nil || time.Since(c.start) != fetchTimeout {
			t.Errorf("got %v after %v", err, time.Since(c.start))
		}
	})
}

func TestATokenInUseIsRefreshedNearHalfItsLifeWithNobodyWaiting(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		c.latency = time.Second
		for got := c.mustGet(Freshness{}); time.Since(c.start) < 24*time.Hour; {
			time.Sleep(time.Until(got.RefreshAt))
			if got = c.mustGet(Freshness{}); got.Outcome != Hit {
				t.Fatalf("a %s after %v", got.Outcome, time.Since(c.start))
			}
		}
		var gaps []time.Duration
		for i := 1; i < c.count(); i++ {
			gaps = append(gaps, c.calls[i]-c.calls[i-1])
		}
		if least, most := slices.Min(gaps), slices.Max(gaps); least < 23*time.Minute || most > 34*time.Minute || most-least < 2*time.Minute {
			t.Errorf("refreshes came %v to %v apart", least, most)
		}
	})
}

func TestAfterOneRequestAndSilenceRefreshingStopsAndTheEntryIsFreed(t *testing.T) {
	for _, life := range []time.Duration{15 * time.Minute, time.Hour, 24 * time.Hour} {
		inVirtualTime(t, func(t *testing.T, c *cloud) {
			c.life = life
			c.mustGet(Freshness{})
			time.Sleep(idleTimeout + inUseWindow)
			if c.count() != 1 || c.Len() != 0 {
				t.Errorf("a token of %v: %d calls, %d entries", life, c.count(), c.Len())
			}
		})
	}
}

func TestAValidTokenOutlivesAnOutageAndAnExpiringOneIsNotServed(t *testing.T) {
	for _, failure := range []error{outage, MaybeTemporary(denial)} {
		inVirtualTime(t, func(t *testing.T, c *cloud) {
			first := c.mustGet(Freshness{})
			c.set(func() { c.err = failure })
			var last Result
			for ; time.Until(first.ExpiresAt) > minValidity; time.Sleep(time.Second) {
				last = c.mustGet(Freshness{})
			}
			if _, err := c.get(Freshness{}); err == nil || last.Token != first.Token || last.Outcome != Stale {
				t.Errorf("got a %s, and then %v", last.Outcome, err)
			}
			c.set(func() { c.err = nil })
			time.Sleep(30 * time.Second)
			c.mustGet(Freshness{})
		})
	}
}

func TestADefiniteRefusalDropsTheToken(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		first := c.mustGet(Freshness{})
		c.set(func() { c.err = denial })
		time.Sleep(20 * time.Minute)
		c.mustGet(Freshness{})
		<-first.Changed
		if _, err := c.get(Freshness{}); err == nil || time.Since(c.start) > 35*time.Minute {
			t.Errorf("got %v after %v", err, time.Since(c.start))
		}
	})
}

func TestFailuresAreRememberedForLongerAndLonger(t *testing.T) {
	for failure, want := range map[*refusal.Error][]time.Duration{
		denial:                         {1, 2, 4, 8, 16, 24, 24},
		outage.After(45 * time.Second): {45, 45},
	} {
		inVirtualTime(t, func(t *testing.T, c *cloud) {
			c.err = failure
			for ; time.Since(c.start) < 101*time.Second; time.Sleep(100 * time.Millisecond) {
				if _, err := c.get(Freshness{}); err == nil || refusal.From(err).RetryAfter <= 0 {
					t.Fatalf("got %v", err)
				}
			}
			for i, seconds := range want { // Jitter adds up to a quarter.
				if pause := c.calls[i+1] - c.calls[i]; pause < seconds*time.Second || pause > seconds*time.Second*5/4+100*time.Millisecond {
					t.Errorf("the cloud was called at %v", c.calls)
				}
			}
		})
	}
}

var forcers = map[string]func(Result) Freshness{
	"min_validity": func(Result) Freshness { return Freshness{MinValidity: 2 * time.Hour} },
	"rejected":     func(r Result) Freshness { return Freshness{RejectedFingerprint: r.Fingerprint()} },
	"claims":       func(Result) Freshness { return Freshness{Claims: "{}"} },
}

func TestAFetchIsForcedAtMostOnceInTenSeconds(t *testing.T) {
	for name, force := range forcers {
		inVirtualTime(t, func(t *testing.T, c *cloud) {
			got := c.mustGet(Freshness{})
			for ; time.Since(c.start) < 25*time.Second; time.Sleep(time.Second) {
				got = c.mustGet(force(got))
			}
			if want := []time.Duration{0, 0, 10 * time.Second, 20 * time.Second}; !slices.Equal(c.calls, want) {
				t.Errorf("%s: the cloud was called at %v", name, c.calls)
			}
			if c.mustGet(Freshness{}).Token != got.Token {
				t.Errorf("%s: the new token did not replace the entry", name)
			}
		})
	}
}

func TestOtherClaimsMustWaitTheirTurn(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		c.mustGet(Freshness{Claims: "{}"})
		_, err := c.get(Freshness{Claims: `{"a":1}`})
		if got := refusal.From(err); got.Reason != brokerv1.ReasonRateLimited || got.RetryAfter != forceInterval {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAMinValidityThatCannotBeMetStarvesNoClaims(t *testing.T) {
	inVirtualTime(t, func(_ *testing.T, c *cloud) {
		c.mustGet(Freshness{})
		c.mustGet(Freshness{MinValidity: 2 * time.Hour})
		_, err := c.get(Freshness{Claims: "{}"})
		time.Sleep(refusal.From(err).RetryAfter)
		c.mustGet(Freshness{MinValidity: 2 * time.Hour})
		c.mustGet(Freshness{Claims: "{}"})
	})
}

func TestATokenThatMissesMinValidityIsServedWhenNoBetterOneComes(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		first, demanding := c.mustGet(Freshness{}), Request{Fetch: c.fetch, Freshness: Freshness{MinValidity: 2 * time.Hour}}
		limited := demanding
		limited.Admit = func() error { return denial }
		c.set(func() { c.latency = time.Hour })
		for _, req := range []Request{limited, demanding} {
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
			if got, err := c.Get(ctx, req); got.Token != first.Token {
				t.Errorf("got %v", err)
			}
			cancel()
		}
	})
}

func TestForcedFetchesHonourRetryAfter(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		first := c.mustGet(Freshness{})
		c.set(func() { c.err = outage.After(5 * time.Minute) })
		for ; time.Since(c.start) < 4*time.Minute; time.Sleep(time.Second) {
			_, _ = c.get(Freshness{RejectedFingerprint: first.Fingerprint()})
		}
		if c.count() != 2 {
			t.Errorf("the cloud was called at %v", c.calls)
		}
	})
}

func TestAForcedFetchThatFailsAffectsOnlyItsCaller(t *testing.T) {
	for name, force := range forcers {
		for _, failure := range []error{outage, denial} {
			inVirtualTime(t, func(t *testing.T, c *cloud) {
				first := c.mustGet(Freshness{})
				c.set(func() { c.err = failure })
				_, err := c.get(force(first))
				if stillServed := name == "min_validity" && refusal.From(failure).Temporary(); (err == nil) != stillServed {
					t.Errorf("%s, %v: its caller got %v", name, failure, err)
				}
				if got := c.mustGet(Freshness{}); got.Token != first.Token || got.Outcome != Hit {
					t.Errorf("%s, %v: the next caller got a %s", name, failure, got.Outcome)
				}
			})
		}
	}
}

func TestBadClaimsOnAColdEntryDoNotFailThoseWhoWaitBehindThem(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		go func() {
			_, _ = c.Get(t.Context(), Request{Freshness: Freshness{Claims: "{}"}, Fetch: func(context.Context, Attempt) (*Token, error) {
				time.Sleep(time.Second)
				return nil, denial
			}})
		}()
		synctest.Wait()
		c.mustGet(Freshness{})
	})
}

func TestASourceThatReturnsTheSameTokenIsNotCalledInALoop(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		expires, calls := time.Now().Add(time.Hour), 0
		req := Request{Fetch: func(context.Context, Attempt) (*Token, error) {
			calls++
			return &Token{AccessToken: secret.New("same"), ExpiresAt: expires}, nil
		}}
		first, _ := c.Get(t.Context(), req)
		for ; time.Until(expires) > minValidity; time.Sleep(time.Second) {
			if got, _ := c.Get(t.Context(), req); got.Token != first.Token {
				t.Fatal("the token counts as changed")
			}
		}
		c.Close()
		if calls > 15 {
			t.Errorf("%d calls for one token", calls)
		}
	})
}

func TestTheLeastRecentlyUsedEntryMakesRoom(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		var got []Outcome
		for _, key := range []byte{1, 2, 3, 1, 4, 1, 2} {
			result, _ := c.Get(t.Context(), Request{Key: plan.Key{key}, Fetch: c.fetch})
			got = append(got, result.Outcome)
			time.Sleep(time.Second)
		}
		if want := []Outcome{Miss, Miss, Miss, Hit, Miss, Hit, Miss}; !slices.Equal(got, want) || c.Len() != 3 {
			t.Errorf("got %v, with %d entries", got, c.Len())
		}
	})
}

func TestRateLimitedRequestsEvictNothing(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, c *cloud) {
		c.mustGet(Freshness{})
		for key := range byte(10) {
			_, _ = c.Get(t.Context(), Request{Key: plan.Key{key + 1}, Fetch: c.fetch, Admit: func() error { return denial }})
		}
		if got := c.mustGet(Freshness{}); got.Outcome != Hit || c.Len() != 1 {
			t.Errorf("got a %s, with %d entries", got.Outcome, c.Len())
		}
	})
}

func BenchmarkHit(b *testing.B) {
	c := New(10)
	defer c.Close()
	credential := plan.Azure{Common: plan.Common{Source: "Secret/team-a/aso-credential"}, Secret: secret.New("s"), Scope: "https://management.core.windows.net//.default"}
	req := Request{Fetch: func(context.Context, Attempt) (*Token, error) { return &Token{AccessToken: secret.New("t")}, nil }}
	req.Key = credential.Key()
	testenv.Must(c.Get(b.Context(), req))
	b.ReportAllocs()
	for b.Loop() {
		if _, ok := c.Peek(credential.Key(), Freshness{}); !ok {
			b.Fatal("a miss")
		}
	}
}

// A login's fetch returns the error of its parent's entry, which has no token of its own left.
func TestAnErrorFromTheCacheStaysMaybeTemporary(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		c := New(10)
		defer c.Close()
		parent := Request{Key: plan.Key{1}, Fetch: func(context.Context, Attempt) (*Token, error) { return nil, MaybeTemporary(denial) }}
		for range 2 { // The second is the remembered error.
			_, err := c.Get(t.Context(), parent)
			e, f := c.add(plan.Key{2}, time.Now()), &pendingFetch{}
			if e.record(f, nil, err, time.Now()); !f.temporary {
				t.Errorf("%v would drop a valid login", err)
			}
		}
	})
}
