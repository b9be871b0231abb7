// These tests run the reconciler, as a user that cannot read Secrets, on a real
// API server with the real broker between it and the simulated Azure.
package keyvault_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/reconciler/keyvault"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so a small machine can run more than one for each core.
	_ = flag.Set("test.parallel", fmt.Sprint(max(4, runtime.GOMAXPROCS(0))))
	kubetest.Main(m)
}

// Sync periods. With the long one, only a watch or a retry can cause a reconcile.
const often, never = 300 * time.Millisecond, time.Hour

// An environment is a broker and its clouds. Environments share the API server.
type environment struct {
	*kubetest.Cluster
	kit    *brokertest.Kit
	cloud  *cloudsim.Cloud
	name   string // the broker's namespace, and the label on the environment's KeyVaults
	dir    string
	broker string
	user   *rest.Config // the reconciler's
	uid    string       // kube-system's, which is the cluster's default name

	// These shape the reconcilers that start after they are set.
	options   keyvault.Options
	env       []string // for the command
	toARM     http.RoundTripper
	transform toolscache.TransformFunc
}

// installed holds the clusters that have what all their environments share.
var installed sync.Map // *kubetest.Cluster to *sync.Once

func newEnvironment(t testing.TB, brokerFlags ...string) *environment {
	t.Helper()
	e := withoutBroker(t, kubetest.Shared(t))
	e.startBroker(t, e.Config, brokerFlags...)
	return e
}

func withoutBroker(t testing.TB, cluster *kubetest.Cluster) *environment {
	t.Helper()
	e := &environment{Cluster: cluster, dir: t.TempDir()}
	e.name = e.Namespace(t, "environment")
	e.install(t)
	e.Apply(t, fmt.Sprintf(`{apiVersion: credbroker.dev/v1alpha1, kind: CallerGrant, metadata: {name: %s},
  spec: {callers: [%s], namespaces: {all: true}, azure: {allowGlobal: true, allowIdentities: ["*"]}}}`, e.name, e.caller()))

	e.kit = brokertest.New(t, e.caller())
	e.kit.TrustCluster(e.Issuer(t))
	e.cloud, e.toARM = e.kit.Cloud, e.kit.Endpoints.Client.Transport
	return e
}

// install gives the environment's cluster what the reconciler needs.
func (e *environment) install(t testing.TB) {
	t.Helper()
	once, _ := installed.LoadOrStore(e.Cluster, new(sync.Once))
	once.(*sync.Once).Do(func() {
		e.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: credbroker-system}}")
		e.ApplyFile(t, testenv.Path("deploy", "examples", "keyvault-rbac.yaml"))
		e.InstallCRDs(t, kubetest.ASO)
	})
	e.user = e.ServiceAccount(t, "credbroker-system", "credbroker-keyvault")
	e.user.QPS = -1
	var system corev1.Namespace
	testenv.Eventually(t, func() error { return e.Client.Get(t.Context(), kube.ObjectKey{Name: "kube-system"}, &system) })
	e.uid = string(system.UID)
}

// startBroker starts the broker or, if it has run before, starts it again at the same address.
func (e *environment) startBroker(t testing.TB, user *rest.Config, flags ...string) *brokertest.Broker {
	t.Helper()
	broker := e.kit.StartBroker(t, nil, append(flags, "--listen", cmp.Or(e.broker, testenv.FreeAddress(t)),
		"--kubeconfig", kubetest.Kubeconfig(t, user), "--broker-namespace", e.name, "--audit-log", e.file("audit.log"), "--aws-region", "us-east-1")...)
	broker.AwaitReady(t)
	e.broker = broker.Address
	return broker
}

func (e *environment) caller() string          { return "spiffe://test/" + e.name }
func (e *environment) file(name string) string { return filepath.Join(e.dir, name) }

// issue gives the clients that start from now on a certificate in this name.
func (e *environment) issue(t testing.TB, caller string) {
	t.Helper()
	e.kit.CallerName = caller
	e.kit.IssueClient(t, e.kit.CA, time.Hour)
}

// reconcile runs the reconciler in this process, until stop or the end of the test.
func (e *environment) reconcile(t testing.TB, syncPeriod time.Duration) (stop func()) {
	t.Helper()
	broker, err := client.New(e.broker, client.Options{CAFile: e.kit.Client.CA, CertFile: e.kit.Client.Cert, KeyFile: e.kit.Client.Key})
	testenv.NoError(t, err)
	mgr, err := keyvault.NewManager(e.user, manager.Options{
		Scheme:     e.Client.Scheme(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
		Cache: cache.Options{ByObject: map[kube.Object]cache.ByObject{
			&v1alpha1.KeyVault{}: {Label: labels.SelectorFromSet(labels.Set{"environment": e.name}), Transform: e.transform},
		}},
	})
	testenv.NoError(t, err)
	e.options.SyncPeriod, e.options.HTTPClient = syncPeriod, &http.Client{Transport: e.toARM}
	testenv.NoError(t, keyvault.Setup(mgr, broker, e.options))

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := mgr.Start(ctx); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
		_ = broker.Close()
	}
	t.Cleanup(stop)
	return stop
}

// run starts a program with the flags that connect it to the API server and the broker.
func (e *environment) run(t testing.TB, user *rest.Config, program string, args ...string) *testenv.Process {
	t.Helper()
	return testenv.Start(t, append(e.kit.CloudEnv(), e.env...), program, append(args, "--kubeconfig", kubetest.Kubeconfig(t, user),
		"--broker", e.broker, "--ca", e.kit.Client.CA, "--cert", e.kit.Client.Cert, "--key", e.kit.Client.Key)...)
}

// running returns an environment whose reconciler has started, for a test that runs in parallel.
func running(t *testing.T, syncPeriod time.Duration) *environment {
	t.Helper()
	t.Parallel()
	e := newEnvironment(t)
	e.reconcile(t, syncPeriod)
	return e
}

// awaitPage waits until an ops endpoint answers 200 with this text.
func (e *environment) awaitPage(t testing.TB, address, path, text string) {
	t.Helper()
	testenv.Eventually(t, func() error { return e.pageHas(address, path, text) })
}

func (e *environment) pageHas(address, path, text string) error {
	return brokertest.CheckPage(address, path, http.StatusOK, text)
}
