package server_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func (e *environment) cloudCalls() int {
	return e.entraCalls() + e.STS.Count(cloudsim.Any, cloudsim.Any)
}

// useUntilRefreshIsNear asks for targets until a little before their refresh is due.
func (e *environment) useUntilRefreshIsNear(targets ...*brokerv1.Target) {
	for _, pause := range list(23*time.Minute, 0) {
		for _, target := range targets {
			e.token(target)
		}
		time.Sleep(pause)
	}
}

func TestACredentialThatIsWithdrawnIsNotRefreshed(t *testing.T) {
	for name, withdraw := range map[string]func(e *environment, objects []string){
		"disabled": func(e *environment, objects []string) {
			e.apply(fx.Disabled(objects[1]), fx.Disabled(objects[4]), objects[0], objects[2], objects[3])
		},
		"deleted": func(e *environment, _ []string) { e.apply(fx.Namespace("c")) },
		"replaced": func(e *environment, objects []string) {
			e.apply(strings.ReplaceAll(fx.Join(objects...), fx.Password(""), "another-"))
		},
		"no longer granted": func(e *environment, _ []string) { e.write("grant.yaml", fx.Namespace("c")) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, e *environment) {
				objects := e.tenants()
				e.start(objects...)
				e.useUntilRefreshIsNear(bothClouds()...)
				before := e.cloudCalls()
				withdraw(e, objects)
				time.Sleep(2 * time.Hour)
				if calls := e.cloudCalls() - before; calls != 0 {
					t.Errorf("%d more calls to the clouds", calls)
				}
			})
		})
	}
}

func TestACredentialThatStillAppliesIsRefreshedWithNoRequest(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		consistent := fx.Azure("a", nil)
		consistent.ConsistentRead = true
		e.useUntilRefreshIsNear(consistent, fx.AWS("a", "Role/r"))
		time.Sleep(12 * time.Minute)
		if entra, sts := e.entraCalls(), e.assumed("r"); entra != 2 || sts != 2 {
			t.Errorf("%d calls to Entra and %d to STS, want 2 each", entra, sts)
		}
	})
}

func TestASharedTokenIsStillRefreshedAfterItsFirstUserLosesIt(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		objects := e.tenants()[1:]
		e.start(append(objects, fx.Role("r", "Role/jump", "{list: [a, b]}"))...)
		e.token(fx.AWS("a", "Role/r"))
		e.apply(append(objects, fx.Role("r", "Role/jump", "{list: [b, c]}"))...)
		for range 24 {
			time.Sleep(5 * time.Minute)
			e.token(fx.AWS("b", "Role/r"))
		}
		if later := e.auditLines()[1:]; slices.ContainsFunc(later, func(line map[string]string) bool { return line["cache"] != "hit" }) {
			t.Errorf("not every request was a hit: %v", later)
		}
	})
}

func TestAQueuedCallIsDroppedWhenItsCredentialIsDeleted(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const secrets = 40
		e.app("a")
		e.start(manySecrets("a", secrets)...)
		e.Entra.Inject(cloudsim.Fault{Delay: 5 * time.Second})
		var requests sync.WaitGroup
		for i := range 2 * secrets {
			requests.Go(func() { _, _ = e.try(fx.Azure("a", fx.From(fmt.Sprint("s", i/2))), nil) })
		}
		time.Sleep(time.Second)
		before := e.entraCalls()
		e.apply(fx.Namespace("c"))
		requests.Wait()
		if calls := e.entraCalls() - before; calls != 0 || before == secrets {
			t.Errorf("%d calls before the deletion, and %d after it", before, calls)
		}
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTheCacheKeepsNoSecretMaterial(t *testing.T) {
	const edits, size = 200, 4000
	simulate(t, func(t *testing.T, e *environment) {
		e.discardLogs()
		e.app("a")
		e.start()
		edit := func(i int) {
			e.apply(fx.AzureIDs("a", fx.NamespaceSecret, "a", fmt.Sprint("AZURE_CLIENT_SECRET: ", strings.Repeat("x", size), i)))
			e.refused(fx.Azure("a", nil), brokerv1.ReasonCloudRefused)
			e.Entra.ResetCalls()
		}
		edit(edits)
		before := liveHeap()
		for i := range edits {
			edit(i)
		}
		time.Sleep(time.Minute)
		if each := (liveHeap() - before) / edits; each > size/2 {
			t.Errorf("%d bytes stayed for each edit of a secret of %d", each, size)
		}
	})
}

func TestAStopDuringAFetchKeepsItsTokenFromEveryCaller(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		secret := fx.AzureSecret("a", fx.NamespaceSecret, "a")
		e.app("a")
		e.start(secret)
		e.Entra.Inject(cloudsim.Fault{Action: cloudsim.ClientCredentials, Delay: 5 * time.Second})
		s := e.watch(fx.Azure("a", nil), nil)
		var request sync.WaitGroup
		request.Go(func() {
			if _, err := e.try(fx.Azure("a", nil), nil); err == nil {
				t.Error("a request got the token")
			}
		})
		time.Sleep(time.Second)
		e.apply(fx.Disabled(secret))
		request.Wait()
		if _, open := <-s.tokens; open {
			t.Error("a stream got the token")
		}
	})
}
