package bench_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// BenchmarkNeighbour times other tenants' requests while one tenant misbehaves. The
// load generator shares the broker's cores, so a flood is compared both with a
// neighbour that sends nothing and with one that sends hits just as fast.
func BenchmarkNeighbour(b *testing.B) {
	const secrets, scopes, flooders = 200, 1000, 8
	r := brokertest.NewOneTenant(b)
	f := newFleet(r, 200)
	scope := func(i int) string { return fmt.Sprintf("https://s%d.example/.default", i) }
	var granted []string
	for i := range scopes {
		granted = append(granted, "'"+scope(i)+"'")
	}
	f.objects = append(f.objects, fx.Grant("noisy", brokertest.Caller, "namespaces: {list: [noisy, hung]}", "azure: {scopes: ["+strings.Join(granted, ",")+"]}"))
	for _, namespace := range []string{"noisy", "hung"} {
		r.Cloud.Entra.SetApp(cloudsim.App{TenantID: fx.Tenant, ClientID: fx.GUID(namespace), Secrets: []string{fx.Password(namespace)}})
		for i := range secrets {
			f.objects = append(f.objects, fx.AzureSecret(namespace, fmt.Sprint("s", i), namespace))
		}
	}
	r.Cloud.Entra.Inject(cloudsim.Fault{Identity: fx.GUID("hung"), Hang: true})
	broker := serveFolder(b, r, f.objects)
	others := broker.warm(b, f.azure)

	// The nth request of a namespace is for a token that no earlier one was for.
	ask := func(ctx context.Context, namespace string, n int) {
		_, _ = broker.get(ctx, 1, fx.Azure(namespace, fx.From(fmt.Sprint("s", n%secrets))),
			&brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{Scopes: []string{scope(n / secrets % scopes)}}})
	}
	var misses atomic.Int64
	p99 := func(callers int, neighbour func(ctx context.Context, caller int)) float64 {
		var wg sync.WaitGroup
		defer wg.Wait()
		ctx, stop := context.WithCancel(b.Context())
		defer stop()
		for caller := range callers {
			wg.Go(func() {
				for ctx.Err() == nil {
					neighbour(ctx, caller)
				}
			})
		}
		time.Sleep(roundLength / 4)
		return micros(load(b, 1, roundLength, others), 99)
	}

	var quiet, hung, hits, flood series
	for range *rounds {
		quiet = append(quiet, p99(0, nil))
		hung = append(hung, p99(secrets, func(ctx context.Context, caller int) { ask(ctx, "hung", caller); <-ctx.Done() }))
		hits = append(hits, p99(flooders, func(ctx context.Context, _ int) { ask(ctx, "noisy", 0) }))
		flood = append(flood, p99(flooders, func(ctx context.Context, _ int) { ask(ctx, "noisy", int(misses.Add(1))) }))
		testenv.NoError(b, os.Truncate(broker.auditLog, 0))
	}
	fmt.Println()
	testenv.Report("others' p99 while one tenant's cloud hangs, against a silent neighbour", hung.over(quiet), "at most 1.5")
	testenv.Report("others' p99 under a flood of misses, against as many callers of hits", flood.over(hits), "at most 1.5")
	testenv.Report("others' p99 under a flood of misses, against a silent neighbour", flood.over(quiet), "")
}
