package server_test

import (
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

var dayRoles = flag.Int("day-roles", 100, "how many roles the simulated day has")

// fleet starts roles behind one jump role, each for a namespace of its own.
func (e *environment) fleet(roles int) (targets []*brokerv1.Target) {
	objects := e.tenants()
	for i := range roles {
		name := fmt.Sprint("team-", i)
		e.role(name, fx.RoleARN("jump"))
		objects = append(objects, fx.Namespace(name), fx.Role(name, "Role/jump", "{list: ["+name+"]}"))
		targets = append(targets, fx.AWS(name, "Role/"+name))
	}
	e.options.Logger = slog.New(slog.DiscardHandler)
	e.start(objects...)
	e.STS.Inject(cloudsim.Fault{Delay: 100 * time.Millisecond})
	return targets
}

// busiest returns the most calls that began in any window.
func busiest(calls []cloudsim.Call, window time.Duration) (most int) {
	slices.SortFunc(calls, func(a, b cloudsim.Call) int { return a.Time.Compare(b.Time) })
	first := 0
	for last, call := range calls {
		for call.Time.Sub(calls[first].Time) >= window {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

func TestAColdStartAssumesEachRoleOnceInsideTheQuota(t *testing.T) {
	for roles, requests := range map[int]int{200: 500, 2000: 5000} {
		simulate(t, func(t *testing.T, e *environment) {
			targets := e.fleet(roles)
			atOnce(requests, func(i int) {
				_, err := e.try(targets[i%roles], nil)
				// A call counts as the largest until its request is read, so a burst can meet the limit on memory.
				if brokertest.ReasonOf(err) == brokerv1.ReasonRateLimited && strings.Contains(err.Error(), "in calls in progress") {
					time.Sleep(time.Second)
					_, err = e.try(targets[i%roles], nil)
				}
				if err != nil {
					t.Error(err)
				}
			})
			calls := e.STS.Calls(cloudsim.Any, cloudsim.Any)
			peak := busiest(calls, time.Second)
			if len(calls) != roles+1 || peak > 600 {
				t.Errorf("%d roles took %d calls, %d of them in one second", roles, len(calls), peak)
			}
			t.Logf("%d roles: %d calls, at most %d in a second", roles, len(calls), peak)
		})
	}
}

// Every role is asked for each ten minutes, as when a controller resyncs.
func TestOverADayNoRequestWaitsAndRefreshesAreSpreadOut(t *testing.T) {
	roles := *dayRoles
	simulate(t, func(t *testing.T, e *environment) {
		targets := e.fleet(roles)
		atOnce(roles, func(i int) { testenv.Must(e.try(targets[i], nil)) })
		e.STS.ResetCalls()
		peak := 0
		for range 24 {
			for range 6 {
				time.Sleep(10 * time.Minute)
				start := time.Now()
				if atOnce(roles, func(i int) { testenv.Must(e.try(targets[i], nil)) }); time.Since(start) > 0 {
					t.Fatalf("a request waited %v", time.Since(start))
				}
			}
			peak = max(peak, busiest(e.STS.Calls(cloudsim.Any, cloudsim.Any), time.Minute))
			e.STS.ResetCalls()
		}
		if peak == 0 || peak > roles*2/5 {
			t.Errorf("%d of %d roles were refreshed in one minute", peak, roles)
		}
		t.Logf("%d roles: at most %d refreshes in a minute", roles, peak)
	})
}

func TestOneTenantsHungCloudDelaysNoOther(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		objects := e.tenants()
		for i := range 200 {
			objects = append(objects, fx.AzureSecret("b", fmt.Sprint("s", i), "hung"))
		}
		e.app("hung")
		e.start(objects...)
		e.Entra.Inject(cloudsim.Fault{Identity: fx.GUID("hung"), Hang: true})
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() {
			atOnce(200, func(i int) {
				if _, err := e.try(fx.Azure("b", fx.From(fmt.Sprint("s", i))), nil); reasonOf(err) != brokerv1.ReasonCloudUnavailable {
					t.Errorf("got %v", err)
				}
			})
		})
		synctest.Wait()
		start := time.Now()
		e.token(fx.Azure("a", nil))
		if time.Since(start) > 0 || e.entraCalls() != 16+1 {
			t.Errorf("it waited %v, behind %d calls", time.Since(start), e.entraCalls())
		}
	})
}
