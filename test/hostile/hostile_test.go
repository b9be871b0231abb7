//go:build linux

package hostile_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func TestAHostileTenantHurtsNobodyElse(t *testing.T) {
	e := newEnvironment(t)
	usual := &brokerv1.GetTokenRequest{Target: fx.Azure(victim, nil)}
	_, err := e.controller.GetToken(t.Context(), usual)
	testenv.NoError(t, err)

	e.overfillCache()
	attacks, stop := e.launch(e.everyAttack)
	defer stop()
	// The victim goes on until every attack has had its effect.
	const mostRounds = 1000
	for round, last := 0, false; !last; round++ {
		if round == mostRounds {
			t.Fatal("the attacks are making no progress")
		}
		time.Sleep(time.Second)
		for _, a := range attacks {
			testenv.NoError(t, a.checkProgress())
		}
		last = !slices.ContainsFunc(attacks, func(a *attack) bool { return !a.hasHadEnough() })
		e.rotateAndRevoke(fmt.Sprint("app-", round))
		_, err := e.controller.GetToken(t.Context(), usual)
		testenv.NoError(t, err)
		testenv.NoError(t, brokertest.CheckPage(e.broker.Ops, "/readyz", http.StatusOK))
	}
	for _, a := range attacks {
		t.Logf("%6d reached the broker, and %4d missed: %s", a.reached.Load(), a.missed.Load(), a.name)
	}
	if e.Cloud.Entra.Count(cloudsim.Any, fx.GUID("hung")) == 0 {
		t.Error("no fetch reached the app that hangs")
	}
	if calls := e.Cloud.Entra.Count(cloudsim.Any, fx.GUID(victim)); calls != 1 {
		t.Errorf("the victim's token was fetched %d times, so it was evicted", calls)
	}

	e.Apply(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: aws-workload, namespace: "+victim+"}}")
	for _, manifest := range []string{
		fx.WebIdentity(victim, "any"),
		fx.Object("KeyVault", "name: victims-vault, namespace: "+victim, "location: westus", "owner: {name: rg}", "properties: {sku: {name: standard}}"),
	} {
		e.Apply(t, manifest)
		e.awaitReady(manifest)
	}
	token := testenv.Must(e.PodToken(t.Context(), victim, "app", "app", brokertest.EnrollAudience))
	enrollment := e.DialAnonymously("", e.enrollAddress)
	defer enrollment.Close()
	_, err = brokertest.Enroll(t.Context(), enrollment, token)
	testenv.NoError(t, err)

	_, brokerPeak := e.broker.Memory(t)
	_, reconcilerPeak := e.reconciler.Memory(t)
	t.Logf("the broker peaked at %.0f MiB, and the reconciler at %.0f", brokerPeak, reconcilerPeak)
	if brokerPeak > brokerLimit || reconcilerPeak > reconcilerLimit {
		t.Errorf("the limits are %d and %d MiB", brokerLimit, reconcilerLimit)
	}
}

// rotateAndRevoke gives the victim a new credential, replaces it and disables it. Its stream must see each change.
func (e *environment) rotateAndRevoke(name string) {
	t := e.t
	target := fx.Azure(victim, fx.From(name))
	e.Apply(t, e.azureSecret(victim, name, name))
	testenv.Eventually(t, func() error {
		_, err := e.controller.GetToken(t.Context(), &brokerv1.GetTokenRequest{Target: target})
		if err != nil && brokertest.ReasonOf(err) != brokerv1.ReasonCredentialNotFound {
			t.Fatal(err)
		}
		return err
	})
	stream := testenv.Must(e.controller.WatchToken(t.Context(), &brokerv1.WatchTokenRequest{Target: target}))
	wantTokenOf := func(app string) {
		reply, err := stream.Recv()
		testenv.NoError(t, err)
		if got, _ := brokertest.IssuedTo(e.Cloud, reply.GetToken()); got != fx.GUID(app) {
			t.Fatalf("the victim got a token of %q, want one of %s", got, app)
		}
	}
	wantTokenOf(name)

	// A stream keeps to its first subscription.
	rotated := strings.Replace(e.azureSecret(victim, name, name+"-rotated"), fx.Subscription(name+"-rotated"), fx.Subscription(name), 1)
	e.Apply(t, rotated)
	wantTokenOf(name + "-rotated")

	e.Apply(t, fx.Disabled(rotated))
	_, err := stream.Recv()
	testenv.NoError(t, brokertest.CheckRefusal(err, brokerv1.ReasonCredentialDisabled))
}
