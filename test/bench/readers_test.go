package bench_test

import (
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// Each tenant has a file of its own. An edit disables a role, and ends when its stream does.
// Its CPU includes the polling until then.
func BenchmarkLargeFolder(b *testing.B) {
	const tenants, objectsPerFile, edits = 20_000, 4, 9
	r, dir := brokertest.NewOneTenant(b), b.TempDir()
	f := newFleet(r, tenants)
	files := slices.Collect(slices.Chunk(f.objects, objectsPerFile))
	fx.Write(b, dir, "common.yaml", files[0]...)
	for i, objects := range files[1:] {
		fx.Write(b, dir, tenantName(i)+".yaml", objects...)
	}
	broker := serve(b, r, "CREDBROKER_MANIFESTS="+dir)
	start := cpuTime(broker.Process)
	events := broker.watch(b, f.aws[:edits+1])

	// edit calls meanwhile every second until the edit takes effect.
	edit := func(i int, meanwhile func()) time.Duration {
		objects, written := files[1+i], time.Now()
		objects[objectsPerFile-1] = fx.Disabled(objects[objectsPerFile-1])
		fx.Write(b, dir, tenantName(i)+".yaml", objects...)
		for range 60 {
			select {
			case seen := <-events[i]:
				return seen.Sub(written)
			case <-time.After(time.Second):
				meanwhile()
			}
		}
		b.Fatalf("the edit of %s never reached its stream", tenantName(i))
		return 0
	}
	var shares, sizes series
	for i := range edits {
		before := cpuTime(broker.Process)
		edit(i, func() {})
		shares = append(shares, float64(cpuTime(broker.Process)-before)/float64(start))
		resident, _ := broker.Memory(b)
		sizes = append(sizes, resident)
	}
	_, peak := broker.Memory(b)
	const idleTime = 85 * time.Second // which has four polls
	idle := cpuTime(broker.Process)
	time.Sleep(idleTime)
	idle = cpuTime(broker.Process) - idle
	whileBusy := edit(edits, func() { fx.Write(b, dir, rand.Text()+".yaml", "{comment: unrelated}") })

	fmt.Println()
	testenv.Report("CPU of one edit over that of the start, in a folder of 20,000 tenants", shares.median(), fmt.Sprintf("under 0.1 (the start takes %.1f s)", start.Seconds()))
	testenv.Report("MiB resident for that folder, after an edit", sizes.median(), fmt.Sprintf("at most 200 (peak %.0f)", peak))
	testenv.Report("s until a revocation applies, while a file is added every second", whileBusy.Seconds(), "")
	testenv.Headline("% of a core for an idle folder of 20,000 files", 100*idle.Seconds()/idleTime.Seconds(), "under 2")
}

// Each tenant is a Secret, and one grant covers them all.
func BenchmarkHugeFolder(b *testing.B) {
	const tenants, tenantsPerFile = 100_000, 1000
	r, dir := brokertest.NewOneTenant(b), b.TempDir()
	fx.Write(b, dir, "grant.yaml", fx.Grant("all", brokertest.Caller, "namespaces: {all: true}", "azure: {}"))
	for first := 0; first < tenants; first += tenantsPerFile {
		var secrets []string
		for i := first; i < first+tenantsPerFile; i++ {
			secrets = append(secrets, fx.AzureSecret(tenantName(i), fx.NamespaceSecret, tenantName(i)))
		}
		fx.Write(b, dir, fmt.Sprint(first, ".yaml"), secrets...)
	}
	_, peak := serve(b, r, "CREDBROKER_MANIFESTS="+dir).Memory(b)
	fmt.Println()
	testenv.Headline("MiB at the peak for a folder of 100,000 tenants, with no tokens", peak, "at most 339")
}

// The edit is in the file that holds the certificates. Opening one takes far longer than all
// else that a cached token needs, so the CPU time says how many were opened.
func BenchmarkSlowCertificates(b *testing.B) {
	const tenants, slowRounds = 8, 600_000
	r, dir := brokertest.NewOneTenant(b), b.TempDir()
	cert, key := fx.ClientCertificate()
	pfx := testenv.Must(pkcs12.Modern2023.WithIterations(slowRounds).Encode(key, cert, nil, ""))
	objects := []string{fx.Grant("all", brokertest.Caller, "namespaces: {all: true}", "azure: {}")}
	var targets []*brokerv1.Target
	for i := range tenants {
		name := tenantName(i)
		r.Cloud.Entra.SetApp(cloudsim.App{TenantID: fx.Tenant, ClientID: fx.GUID(name), Certificates: []*x509.Certificate{cert}})
		objects = append(objects, fx.WithCertificate(fx.AzureIDs(name, fx.NamespaceSecret, name), pfx))
		targets = append(targets, fx.Azure(name, nil))
	}
	fx.Write(b, dir, "objects.yaml", objects...)
	broker := serve(b, r, "CREDBROKER_MANIFESTS="+dir)
	getAll := func() time.Duration {
		before := cpuTime(broker.Process)
		broker.warm(b, targets)
		return cpuTime(broker.Process) - before
	}

	first := getAll()
	fx.Write(b, dir, "objects.yaml", append(objects, fx.Namespace("unrelated"))...)
	broker.Await(b, `(?s)manifests loaded.*manifests loaded`)

	fmt.Println()
	testenv.Report("of 8 slow PKCS#12 files opened again after an unrelated edit, by CPU", tenants*float64(getAll())/float64(first), "none")
}

func BenchmarkLargeSecrets(b *testing.B) {
	r, cluster := brokertest.NewOneTenant(b), kubetest.Start(b)
	source, namespace := "CREDBROKER_KUBECONFIG="+kubetest.Kubeconfig(b, cluster.Config), cluster.Namespace(b, "apps")
	_, without := serve(b, r, source).Memory(b)
	inParallel(b, 200, 2, func(i int) error {
		_, err := cluster.Clientset.CoreV1().Secrets(namespace).Create(b.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("release-", i)},
			StringData: map[string]string{"release": strings.Repeat("x", 1_000_000)},
		}, metav1.CreateOptions{})
		return err
	})
	_, with := serve(b, r, source).Memory(b)

	fmt.Println()
	testenv.Report("MiB more at the peak of a start, for 200 Secrets of 1 MB", with-without, "at most 100")
}
