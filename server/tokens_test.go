package server_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

// manySecrets returns the Secrets s0, s1 and so on, all for the app a.
func manySecrets(namespace string, n int) (objects []string) {
	for i := range n {
		objects = append(objects, fx.AzureSecret(namespace, fmt.Sprint("s", i), "a"))
	}
	return objects
}

func (e *environment) discardLogs() {
	e.options.Logger, e.sink = slog.New(slog.DiscardHandler), io.Discard
}

func TestOneNamespaceCannotEvictAnothersToken(t *testing.T) {
	for name, outage := range map[string]bool{"with failures": true, "with tokens": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, e *environment) {
				const entries, flood = 20, 30
				e.options.Limits.CacheEntries = entries
				e.start(append(e.tenants(), manySecrets("b", flood)...)...)
				first := e.token(fx.Azure("a", nil))
				if outage {
					e.Entra.Inject(cloudsim.Fault{Status: 503})
				}
				for i := range flood {
					time.Sleep(time.Second)
					if _, err := e.try(fx.Azure("b", fx.From(fmt.Sprint("s", i))), nil); (err != nil) != outage {
						t.Fatalf("got %v", err)
					}
				}
				if e.token(fx.Azure("a", nil)).GetFingerprint() != first.GetFingerprint() {
					t.Error("the token was fetched again")
				}
			})
		})
	}
}

// hungAPIServer answers no TokenRequest.
type hungAPIServer struct{ resolver.Reader }

func (hungAPIServer) ServiceAccountToken(ctx context.Context, _ *plan.Federation) (secret.Value, error) {
	<-ctx.Done()
	return secret.Value{}, ctx.Err()
}

// timeBehind returns how long a miss for target takes while the others are waiting.
func (e *environment) timeBehind(others []*brokerv1.Target, target *brokerv1.Target) time.Duration {
	var requests sync.WaitGroup
	defer requests.Wait()
	for _, other := range others {
		requests.Go(func() { _, _ = e.try(other, nil) })
	}
	time.Sleep(time.Millisecond)
	start := time.Now()
	e.token(target)
	return time.Since(start)
}

func TestTokenRequestsHoldNoneOfACloudsSlots(t *testing.T) {
	// A namespace has 16 slots, so these would take them all.
	const federated = 20
	simulate(t, func(t *testing.T, e *environment) {
		e.wrap = func(r resolver.Reader) resolver.Reader { return hungAPIServer{r} }
		objects, others := e.tenants(), []*brokerv1.Target{}
		for i := range federated {
			name := fmt.Sprint("f", i)
			objects = append(objects, fx.AzureIDs("a", name, "a"),
				fx.Object("AWSServiceAccountIdentity", "namespace: a, name: "+name, fmt.Sprintf("roleARN: %q", fx.RoleARN("w"))))
			others = append(others, fx.Azure("a", fx.From(name)), fx.AWS("a", "ServiceAccount/"+name))
		}
		e.start(objects...)
		for _, target := range bothClouds() {
			if waited := e.timeBehind(others, target); waited > 0 {
				t.Errorf("%v waited %v", target, waited)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestNamespacesTakeTurnsAtTheCallRate(t *testing.T) {
	const namespaces, each, interval = 20, 20, 2 * time.Millisecond
	simulate(t, func(t *testing.T, e *environment) {
		e.discardLogs()
		objects, others := e.tenants(), []*brokerv1.Target{}
		for n := range namespaces {
			name := fmt.Sprint("busy-", n)
			objects = append(append(objects, fx.Namespace(name)), manySecrets(name, each)...)
			for i := range each {
				others = append(others, fx.Azure(name, fx.From(fmt.Sprint("s", i))))
			}
		}
		e.start(objects...)
		testenv.Must(e.broker.WhoAmI(t.Context(), &brokerv1.WhoAmIRequest{}))
		if waited := e.timeBehind(others, fx.Azure("a", nil)); waited > (namespaces+1)*interval {
			t.Errorf("it waited %v, which is more than one call for each other namespace", waited)
		}
	})
}
