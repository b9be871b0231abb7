package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
)

type contender struct {
	name     string
	process  *testenv.Process
	auditLog string
	do       request

	perSecond, p50, cpu series
}

func (c *contender) takeTurn(b *testing.B) {
	start, cpu := time.Now(), cpuTime(c.process)
	done := float64(len(load(b, callers, roundLength, c.do)))
	c.perSecond = append(c.perSecond, done/time.Since(start).Seconds())
	c.cpu = append(c.cpu, float64((cpuTime(c.process)-cpu).Microseconds())/done)
	c.p50 = append(c.p50, micros(load(b, 1, roundLength/2, c.do), 50))
	if c.auditLog != "" {
		testenv.NoError(b, os.Truncate(c.auditLog, 0)) // or a run would write gigabytes
	}
}

// compete lets the contenders take turns, and prints the median of each.
func compete(b *testing.B, all ...*contender) {
	for range *rounds {
		for _, c := range all {
			c.takeTurn(b)
		}
	}
	fmt.Printf("\n%-32s %12s %10s %16s\n", "", "requests/s", "p50 µs", "server CPU µs")
	for _, c := range all {
		fmt.Printf("%-32s %12.0f %10.0f %16.1f\n", c.name, c.perSecond.median(), c.p50.median(), c.cpu.median())
	}
	fmt.Println()
}

// startFloor gives the floor the broker's own replies, so that the two differ only in
// the work behind them.
func startFloor(b *testing.B, r *brokertest.OneTenant, broker *peer, targets ...*brokerv1.Target) *peer {
	dir := b.TempDir()
	binary, args := filepath.Join(dir, "floor"), []string{r.Server.Cert, r.Server.Key, r.Server.CA}
	if out, err := exec.Command("go", "build", "-o", binary, "./floor").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	for i, target := range targets {
		reply, err := broker.get(b.Context(), 0, target, nil)
		testenv.NoError(b, err)
		data, err := proto.Marshal(reply)
		testenv.NoError(b, err)
		args = append(args, filepath.Join(dir, fmt.Sprint(i)))
		testenv.NoError(b, os.WriteFile(args[len(args)-1], data, 0o600))
	}
	process := testenv.Start(b, nil, binary, args...)
	return connect(b, r, process, process.Await(b, `serving on (\S+)\n`)[1])
}

func BenchmarkSpeed(b *testing.B) {
	r := brokertest.NewOneTenant(b)
	small, large := newFleet(r, 200), newFleet(r, 2000)
	broker, bigBroker := serveFolder(b, r, small.objects), serveFolder(b, r, large.objects)
	floor := startFloor(b, r, broker, small.azure[0], small.aws[0])

	var all []*contender
	enter := func(name string, p *peer, targets []*brokerv1.Target) *contender {
		all = append(all, &contender{name: name, process: p.Process, auditLog: p.auditLog, do: p.warm(b, targets)})
		return all[len(all)-1]
	}
	floorAzure, azure, bigAzure := enter("floor, Azure", floor, small.azure), enter("broker, Azure", broker, small.azure), enter("broker, Azure, 2,000 tenants", bigBroker, large.azure)
	floorAWS, aws, bigAWS := enter("floor, AWS", floor, small.aws), enter("broker, AWS", broker, small.aws), enter("broker, AWS, 2,000 tenants", bigBroker, large.aws)
	vaults := startVault(b, r)
	compete(b, append(all, vaults...)...)

	testenv.Headline("throughput against the floor, Azure", azure.perSecond.over(floorAzure.perSecond), "at least 0.85")
	testenv.Headline("throughput against the floor, AWS", aws.perSecond.over(floorAWS.perSecond), "at least 0.85")
	testenv.Headline("p50 with one caller against the floor, Azure", azure.p50.over(floorAzure.p50), "at most 1.2")
	testenv.Headline("p50 with one caller against the floor, AWS", aws.p50.over(floorAWS.p50), "at most 1.2")
	testenv.Report("throughput with 2,000 tenants against 200, Azure", bigAzure.perSecond.over(azure.perSecond), "at least 0.95")
	testenv.Report("throughput with 2,000 tenants against 200, AWS", bigAWS.perSecond.over(aws.perSecond), "at least 0.95")
	for _, vault := range vaults {
		testenv.Report("throughput against "+vault.name, aws.perSecond.over(vault.perSecond), "")
	}
}
