//go:build linux

package hostile_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// BenchmarkHostileTenant compares the victim's p99 under attack with the calm one, and with that of a
// broker that only shares the machine with the attack.
func BenchmarkHostileTenant(b *testing.B) {
	const (
		burstsRefill = 10 * time.Second
		fetchesEnd   = 35 * time.Second // A fetch stays queued for 30 s.
	)
	e := newEnvironment(b)
	bystander := e.startBystander()
	ofBroker, ofBystander := e.startProbe(e.broker), e.startProbe(bystander)
	lowerPriorityExcept(b, e.broker.PID(), e.reconciler.PID(), ofBroker.PID(), bystander.PID(), ofBystander.PID())

	b.Run("Strangers", func(b *testing.B) {
		testenv.Report("another tenant's p99 under a flood of strangers, against the calm one", e.slowdown(b, ofBroker, burstsRefill, e.fromStrangers), "")
	})
	b.Run("EveryAttack", func(b *testing.B) {
		attacked := e.slowdown(b, ofBroker, fetchesEnd, e.everyAttack)
		testenv.Report("another tenant's p99 under every attack at once, against the calm one", attacked, "")
		_, brokerPeak := e.broker.Memory(b)
		_, reconcilerPeak := e.reconciler.Memory(b)
		testenv.Report("MiB of the broker at its peak", brokerPeak, fmt.Sprint("at most ", brokerLimit))
		testenv.Report("MiB of the reconciler at its peak", reconcilerPeak, fmt.Sprint("at most ", reconcilerLimit))

		// This comes last, since only root can raise a priority again.
		lowerPriorityExcept(b, bystander.PID(), ofBystander.PID())
		control := e.slowdown(b, ofBystander, fetchesEnd, e.everyAttack)
		testenv.Report("the p99 of a broker that only shares the machine with every attack", control, "")
		testenv.Headline("another tenant's p99 under every attack, against that other broker's", attacked/control, "at most 1.5")
	})
}

// slowdown returns the probe's p99 in the first seconds of the attacks, when each has its whole
// burst to spend, as a ratio to its p99 after a pause.
func (e *environment) slowdown(b *testing.B, p *probe, pause time.Duration, attacks func(context.Context) []*attack) float64 {
	const rounds = 3
	var ratios []float64
	for range rounds {
		time.Sleep(pause)
		calm := p.p99(b)
		launched, stop := e.launch(attacks)
		attacked := p.p99(b)
		stop()
		if !slices.ContainsFunc(launched, func(a *attack) bool { return a.reached.Load() > 0 }) {
			b.Fatal("no attack reached the broker")
		}
		b.Logf("p99 of %.0f µs when calm, and %.0f under attack", calm, attacked)
		ratios = append(ratios, attacked/calm)
	}
	fmt.Println()
	return median(ratios)
}

// fromStrangers is 64 programs on 4 addresses that try to enroll, each time on a new connection.
func (e *environment) fromStrangers(ctx context.Context) []*attack {
	ungranted := testenv.Must(e.PodToken(ctx, hostile, "stranger", strings.ToLower(rand.Text()), brokertest.EnrollAudience))
	forged := e.podToken + "AA" // It names a ServiceAccount that has a grant.
	return []*attack{{name: "strangers", workers: 64, steps: 100_000, step: func(ctx context.Context, n int) error {
		conn := e.DialAnonymously(fmt.Sprint("127.0.1.", 1+n%4), e.enrollAddress)
		defer conn.Close()
		_, err := brokertest.Enroll(ctx, conn, []string{ungranted, forged}[n/4%2])
		return answered(err, brokerv1.ReasonUnauthenticated, brokerv1.ReasonCallerNotGranted)
	}}}
}

// startBystander starts a second broker, which has only the victim, in a folder. No attack
// reaches it, so its slowdown is what sharing the machine costs.
func (e *environment) startBystander() *brokertest.Broker {
	dir := e.t.TempDir()
	manifests := fx.Join(fx.Namespace(victim), e.azureSecret(victim, fx.NamespaceSecret, victim),
		fx.Grant("controller", fx.Caller, "namespaces: {all: true}", "azure: {}"))
	testenv.NoError(e.t, os.WriteFile(filepath.Join(dir, "victim.yaml"), []byte(manifests), 0o600))
	broker := e.StartBroker(e.t, nil, "--manifests="+dir, "--audit-log="+filepath.Join(e.t.TempDir(), "audit.log"))
	broker.AwaitReady(e.t)
	return broker
}

// probe is the program in ./probe, asking one broker for the victim's token.
type probe struct {
	*testenv.Process
	asked int
}

func (e *environment) startProbe(broker *brokertest.Broker) *probe {
	binary := filepath.Join(e.t.TempDir(), "probe")
	if out, err := exec.Command("go", "build", "-o", binary, "./probe").CombinedOutput(); err != nil {
		e.t.Fatalf("%v\n%s", err, out)
	}
	p := testenv.Start(e.t, nil, binary, broker.Address, e.Kit.Client.Cert, e.Kit.Client.Key, e.Kit.Client.CA, victim)
	p.Await(e.t, "ready")
	return &probe{Process: p}
}

// p99 returns the median of each second's p99, in microseconds.
func (p *probe) p99(b *testing.B) float64 {
	const seconds = 7
	var measured []float64
	for range seconds {
		p.asked++
		p.Signal(syscall.SIGUSR1)
		time.Sleep(time.Second)
		measured = append(measured, testenv.Must(strconv.ParseFloat(p.Await(b, fmt.Sprintf(`p99 %d: (\d+) µs`, p.asked))[1], 64)))
	}
	return median(measured)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// lowerPriorityExcept lets this process and its other children run only on an idle CPU. They are the
// attacker, the clouds and the API server, which in a cluster would not share the broker's CPUs.
func lowerPriorityExcept(b *testing.B, except ...int) {
	pids := []string{"self"}
	for _, list := range testenv.Must(filepath.Glob("/proc/self/task/*/children")) {
		pids = append(pids, strings.Fields(string(testenv.Must(os.ReadFile(list))))...)
	}
	for _, pid := range pids {
		if n, _ := strconv.Atoi(pid); slices.Contains(except, n) {
			continue
		}
		for _, thread := range testenv.Must(os.ReadDir("/proc/" + pid + "/task")) {
			testenv.NoError(b, unix.SchedSetAttr(testenv.Must(strconv.Atoi(thread.Name())), &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0))
		}
	}
}
