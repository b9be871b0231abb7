package bench_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

const settle = 10 * time.Second

// revocations is how many tenants each benchmark changes, one at a time.
const revocations = 300

// startCluster returns the variable that points a broker at a new cluster with a fleet.
func startCluster(b *testing.B, f fleet) (*kubetest.Cluster, string) {
	cluster := kubetest.Start(b)
	cluster.Store(b, f.objects)
	return cluster, "CREDBROKER_KUBECONFIG=" + kubetest.Kubeconfig(b, cluster.Config)
}

// watch opens a stream for each target. Its channel gets the time of the stream's second
// token, or of its end.
func (p *peer) watch(b *testing.B, targets []*brokerv1.Target) []chan time.Time {
	events := make([]chan time.Time, len(targets))
	inParallel(b, len(targets), callers, func(i int) error {
		stream, err := p.stubs[i%connections].WatchToken(b.Context(), &brokerv1.WatchTokenRequest{Target: targets[i]})
		if err != nil {
			return err
		}
		if _, err := stream.Recv(); err != nil {
			return err
		}
		events[i] = make(chan time.Time, 1)
		go func() {
			_, _ = stream.Recv() // Only the time matters.
			events[i] <- time.Now()
		}()
		return nil
	})
	return events
}

// revoke disables the role or takes away the grant of the first tenants. It returns the
// milliseconds from the API server's acknowledgement to the end of the tenant's stream.
func revoke(b *testing.B, cluster *kubetest.Cluster, events []chan time.Time) (p50, p99 float64) {
	var delays []time.Duration
	for i := range revocations {
		name := tenantName(i)
		cluster.Apply(b, []string{
			fx.Disabled(fx.Role(name, "Role/jump", "{list: ["+name+"]}")),
			fx.Grant(name, "somebody.else", "namespaces: {list: ["+name+"]}", "aws: {}"),
		}[i%2])
		acknowledged := time.Now()
		select {
		case seen := <-events[i]:
			delays = append(delays, max(seen.Sub(acknowledged), 0))
		case <-time.After(time.Minute):
			b.Fatalf("the change to %s never reached its stream", name)
		}
	}
	slices.Sort(delays)
	return micros(delays, 50) / 1000, micros(delays, 99) / 1000
}

func BenchmarkCluster(b *testing.B) {
	r := brokertest.NewOneTenant(b)
	f := newFleet(r, 2000)
	cluster, source := startCluster(b, f)
	broker := serve(b, r, source)
	events := broker.watch(b, f.aws)
	// With traffic, since garbage is part of the size.
	load(b, callers, settle, broker.warm(b, f.aws))
	resident, peak := broker.Memory(b)
	cpu := cpuTime(broker.Process)
	_, p99 := revoke(b, cluster, events)

	fmt.Println()
	testenv.Report("MiB resident with 2,000 sessions and 2,000 streams, under load", resident, fmt.Sprintf("at most 150 (peak %.0f)", peak))
	testenv.Report("ms from a revocation's acknowledgement to one of 2,000 streams, p99", p99, "at most 10")
	testenv.Report("ms of the broker's CPU for each revocation, with 2,000 streams open", (cpuTime(broker.Process)-cpu).Seconds()*1000/revocations, "")
}

func BenchmarkSizing(b *testing.B) {
	for _, tenants := range []int{2000, 20_000, 100_000} {
		b.Run(fmt.Sprint(tenants), func(b *testing.B) { measureCluster(b, tenants) })
	}
}

// measureCluster gives half of the tenants an AWS session in the cache, and half an Azure token.
func measureCluster(b *testing.B, tenants int) {
	r := brokertest.NewOneTenant(b)
	f := newFleet(r, tenants)
	cluster, source := startCluster(b, f)
	testenv.Binary(b) // so that building it is not timed
	start := time.Now()
	broker := serve(b, r, source)
	ready, cpu := time.Since(start), cpuTime(broker.Process)
	idle, _ := broker.Memory(b)

	var targets []*brokerv1.Target
	for i := range tenants / 2 {
		targets = append(targets, f.aws[i], f.azure[tenants/2+i])
	}
	start = time.Now()
	broker.warm(b, targets)
	filled := time.Since(start)
	load(b, callers, settle, broker.warm(b, targets))
	events, revoking := broker.watch(b, f.aws[:revocations]), cpuTime(broker.Process)
	p50, p99 := revoke(b, cluster, events)
	revoking = cpuTime(broker.Process) - revoking
	fetchedAgain := broker.metric(b, `credbroker_cache_results_total{result="miss"}`) - float64(tenants)
	resident, peak := broker.Memory(b)

	report, targetOf := testenv.Report, func(string) string { return "" }
	if tenants == 100_000 {
		report, targetOf = testenv.Headline, func(target string) string { return target }
	}
	fmt.Println()
	report(fmt.Sprintf("s until ready, in a cluster of %d tenants", tenants), ready.Seconds(), targetOf("at most 25"))
	report("its MiB at the peak, under load, with a cached token each", peak, targetOf("at most 768"))
	report("its tokens that were evicted", fetchedAgain, targetOf("none"))
	report("its ms from a revocation's acknowledgement to the stream, p99", p99, targetOf("at most 10"))
	fmt.Printf("The start took %.1f s of the broker's CPU, and the first tokens %.0f s. It had %.0f MiB with no token, and %.0f at the end.\n",
		cpu.Seconds(), filled.Seconds(), idle, resident)
	fmt.Printf("A revocation took %.1f ms at the median, and %.1f ms of the broker's CPU.\n", p50, revoking.Seconds()*1000/revocations)
}

func BenchmarkUnrelatedSecrets(b *testing.B) {
	r, cluster := brokertest.NewOneTenant(b), kubetest.Start(b)
	source, namespace := "CREDBROKER_KUBECONFIG="+kubetest.Kubeconfig(b, cluster.Config), cluster.Namespace(b, "apps")
	running := serve(b, r, source)
	time.Sleep(settle)
	before, _ := running.Memory(b)

	inParallel(b, 5000, 8, func(i int) error {
		_, err := cluster.Clientset.CoreV1().Secrets(namespace).Create(b.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("release-", i)},
			StringData: map[string]string{"release": strings.Repeat(rand.Text(), 2000)[:50_000]},
		}, metav1.CreateOptions{})
		return err
	})
	started := serve(b, r, source)
	time.Sleep(2 * settle)

	fmt.Println()
	for i, when := range []string{"created while it runs", "there at its start"} {
		after, peak := []*peer{running, started}[i].Memory(b)
		testenv.Report("MiB more for 5,000 Secrets of 50 KB, "+when, after-before, fmt.Sprintf("at most 30 (peak %.0f more)", peak-before))
	}
}
