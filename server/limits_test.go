package server_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/api/brokerv1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const neverLimited = -1

// served asks until it is rate limited, and returns how often it was served.
func (e *environment) served(flag string, target func(i int) *brokerv1.Target) int {
	e.t.Helper()
	for i := range 200 {
		if _, err := e.try(target(i), nil); err != nil {
			wantRefusal(e.t, err, brokerv1.ReasonRateLimited, flag)
			time.Sleep(retryDelayOf(err))
			e.token(target(i))
			return i
		}
	}
	return neverLimited
}

func TestOnlyMissesAndConsistentReadsAreRateLimitedByDefault(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.options.Limits.FetchRate, e.options.Limits.ConsistentReadRate = 1, 1
		objects := e.tenants()
		for i := range 30 {
			objects = append(objects, fx.AzureSecret("b", fmt.Sprint("s", i), "a"))
		}
		e.start(objects...)
		consistent := fx.Azure("a", nil)
		consistent.ConsistentRead = true
		misses := e.served("--caller-fetch-rate", func(i int) *brokerv1.Target { return fx.Azure("b", fx.From(fmt.Sprint("s", i))) })
		// One miss for another tenant, and then hits.
		hits := e.served("", func(int) *brokerv1.Target { return fx.Azure("a", nil) })
		reads := e.served("--caller-consistent-read-rate", func(int) *brokerv1.Target { return consistent })
		if misses != 25 || hits != neverLimited || reads != 10 {
			t.Errorf("misses were limited after %d, hits after %d and consistent reads after %d", misses, hits, reads)
		}
	})
}

func TestARequestRateLimitsHitsToo(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.options.Limits.RequestRate = 5
		e.start(e.tenants()...)
		if got := e.served("--caller-request-rate", func(int) *brokerv1.Target { return fx.Azure("a", nil) }); got != 5 {
			t.Errorf("it was limited after %d", got)
		}
		testenv.Must(e.as("another.example").WhoAmI(t.Context(), &brokerv1.WhoAmIRequest{}))
	})
}

func TestACallerHasOnlySoManyStreams(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.options.Limits.Streams = 1
		e.start(e.tenants()...)
		ctx, hangUp := context.WithCancel(t.Context())
		testenv.Must(testenv.Must(e.broker.WatchToken(ctx, &brokerv1.WatchTokenRequest{Target: fx.Azure("a", nil)})).Recv())
		e.watch(fx.Azure("a", nil), nil).ends(brokerv1.ReasonRateLimited)
		hangUp()
		synctest.Wait()
		e.watch(fx.Azure("a", nil), nil).got(1)
	})
}

func TestAnOversizedRequestIsRefusedUnread(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start()
		if _, err := e.try(fx.Azure(strings.Repeat("a", 64<<10), nil), nil); status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), "larger than max") {
			t.Errorf("got %v", err)
		}
		e.refused(fx.Azure(strings.Repeat("a", 60<<10), nil), brokerv1.ReasonInvalidRequest)
		if size := len(e.audit.String()); size == 0 || size > 1000 {
			t.Errorf("the audit line has %d bytes", size)
		}
	})
}

func TestAnOldConnectionIsEndedEvenWithAStreamOpen(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.options.Limits.ConnectionAge = 10 * time.Minute
		e.start(e.tenants()...)
		s := e.watch(fx.Azure("a", nil), nil)
		s.got(1)
		if _, open := <-s.tokens; open || status.Code(s.err) != codes.Unavailable {
			t.Errorf("the stream went on, or ended with %v", s.err)
		}
		e.token(fx.Azure("a", nil))
	})
}

func TestANamespacesServiceAccountsUnderAWildcardHaveOneCallersLimits(t *testing.T) {
	wildcard := fx.Grant("any", podCaller("{namespace}", "*"), "namespaces: {all: true}", "azure: {}", "awsRoleIdentities: [r]", "allowSTSEndpoint: true")
	t.Run("requests", func(t *testing.T) {
		simulate(t, func(t *testing.T, e *environment) {
			e.options.Limits.RequestRate = 2
			e.start(append(e.tenants(), wildcard)...)
			for i, namespace := range list("a", "a", "a", "b") {
				got := e.assumeRole(e.podToken(namespace, fmt.Sprint("app-", i), stsAudience, time.Hour), fx.RoleARN("unknown")).Message
				if strings.Contains(got, "RATE_LIMITED") != (i == 2) {
					t.Errorf("request %d: got %q", i+1, got)
				}
			}
		})
	})
	t.Run("streams", func(t *testing.T) {
		simulate(t, func(t *testing.T, e *environment) {
			e.options.Limits.Streams = 1
			e.start(append(e.tenants(), wildcard)...)
			for i, want := range list("", brokerv1.ReasonRateLimited) {
				stream := testenv.Must(e.as(podCaller("a", fmt.Sprint("app-", i))).WatchToken(t.Context(), &brokerv1.WatchTokenRequest{Target: fx.Azure("a", nil)}))
				if _, err := stream.Recv(); reasonOf(err) != want {
					t.Errorf("stream %d: got %v", i+1, err)
				}
			}
		})
	})
}
