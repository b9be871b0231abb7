package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
)

func BenchmarkSidecar(b *testing.B) {
	r, address := brokertest.NewOneTenant(b), testenv.FreeAddress(b)
	r.Serve(b, address)
	proxy := testenv.Start(b, r.ClientEnv(address), testenv.Binary(b), "proxy", "--http-listen=127.0.0.1:0",
		"--auth-token-file="+filepath.Join(b.TempDir(), "token"), "--namespace="+brokertest.Namespace, "--azure", "--aws", "--identity="+brokertest.RoleIdentity)
	proxy.Await(b, `(?s)token ready.*token ready`)
	time.Sleep(settle)
	resident, _ := proxy.Memory(b)
	fmt.Println()
	testenv.Headline("MiB of a sidecar's own, with a token of each cloud", proxy.OwnMemory(b), fmt.Sprintf("at most 12 (%.0f resident)", resident))
}
