// Package kubetest runs a real kube-apiserver and etcd for tests: on loopback,
// with RBAC, and with the CRDs of deploy/crds installed.
//
// Starting one takes seconds, so a package's tests share it and keep apart by
// namespace:
//
//	func TestMain(m *testing.M) { kubetest.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		cluster := kubetest.Shared(t)
//		namespace := cluster.Namespace(t, "team")
//	}
package kubetest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
)

// startTimeout is long because machines are shared.
const startTimeout = 2 * time.Minute

// Cluster is a running API server, with no controllers unless they are started.
type Cluster struct {
	// Config, Client and Clientset are the administrator's. Client has no cache,
	// and knows the built-in types and ours.
	Config    *rest.Config
	Client    client.Client
	Clientset *kubernetes.Clientset

	env *envtest.Environment
	dir string // holds the certificates, which must outlive a restart

	// envtest is not safe for parallel tests.
	installing sync.Mutex // Two would both find a CRD absent, and both create it.
	signing    sync.Mutex // Its CA counts serial numbers without a lock.
}

// sharedCluster is started on first use.
type sharedCluster struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

var newest, oldest sharedCluster

// Main runs a package's tests, stops the shared clusters, and exits.
func Main(m *testing.M) {
	code := m.Run()
	for _, c := range []*Cluster{newest.cluster, oldest.cluster} {
		if c != nil {
			c.stop()
		}
	}
	os.Exit(code)
}

// Shared returns the package's cluster, which the first call starts. The package's
// TestMain must call Main.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	return newest.get(t, "kube-apiserver")
}

// SharedOldest is Shared with the oldest version of Kubernetes that is supported.
func SharedOldest(t testing.TB) *Cluster {
	t.Helper()
	return oldest.get(t, "kube-apiserver-oldest")
}

func (shared *sharedCluster) get(t testing.TB, name string) *Cluster {
	t.Helper()
	apiServer, etcd := program(t, name), program(t, "etcd")
	shared.once.Do(func() { shared.cluster, shared.err = start(apiServer, etcd, testenv.FreeAddress(t)) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.cluster
}

// Start returns a cluster that lasts for one test. Each flag is NAME=VALUE, for the API server.
func Start(t testing.TB, flags ...string) *Cluster {
	t.Helper()
	return startForTest(t, "kube-apiserver", flags...)
}

// StartOldest is Start with the oldest version of Kubernetes that is supported.
func StartOldest(t testing.TB) *Cluster {
	t.Helper()
	return startForTest(t, "kube-apiserver-oldest")
}

func startForTest(t testing.TB, apiServer string, flags ...string) *Cluster {
	t.Helper()
	c, err := start(program(t, apiServer), program(t, "etcd"), testenv.FreeAddress(t), flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.stop)
	return c
}

func program(t testing.TB, name string) string {
	t.Helper()
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" && !testing.Short() {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	return testenv.Program(t, name)
}

// Without a logger, controller-runtime prints a stack trace after 30 seconds.
var discardLog = sync.OnceFunc(func() { ctrllog.SetLogger(logr.Discard()) })

func start(apiServerPath, etcdPath, address string, flags ...string) (*Cluster, error) {
	discardLog()
	dir, err := os.MkdirTemp("", "kubetest")
	if err != nil {
		return nil, err
	}
	apiServer := &envtest.APIServer{Path: apiServerPath, CertDir: dir}
	apiServer.Address, apiServer.Port, _ = net.SplitHostPort(address)
	apiServer.Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		// Otherwise open watches hold up a stop for a minute.
		Set("shutdown-watch-termination-grace-period", "1s").
		Set("shutdown-send-retry-after", "true")
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		apiServer.Configure().Set(name, value)
	}
	c := &Cluster{dir: dir, env: &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{APIServer: apiServer, Etcd: &envtest.Etcd{Path: etcdPath}},
		UseExistingCluster:       new(false),
		CRDDirectoryPaths:        []string{testenv.Path("deploy", "crds")},
		ErrorIfCRDPathMissing:    true,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: startTimeout},
		ControlPlaneStartTimeout: startTimeout,
		ControlPlaneStopTimeout:  15 * time.Second,
	}}
	if err := c.connect(); err != nil {
		c.stop()
		return nil, fmt.Errorf("starting the API server: %w", err)
	}
	return c, nil
}

func (c *Cluster) connect() (err error) {
	if c.Config, err = c.env.Start(); err != nil {
		return err
	}
	types := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(types), v1alpha1.AddToScheme(types)); err != nil {
		return err
	}
	if c.Client, err = client.New(c.Config, client.Options{Scheme: types}); err != nil {
		return err
	}
	c.Clientset, err = kubernetes.NewForConfig(c.Config)
	return err
}

func (c *Cluster) stop() {
	_ = c.env.Stop() // What does not stop in time is killed.
	_ = os.RemoveAll(c.dir)
}

// StopAPIServer stops the API server and leaves etcd running.
func (c *Cluster) StopAPIServer() {
	_ = c.env.ControlPlane.APIServer.Stop() // If it does not stop in time it is killed.
}

// StartAPIServer brings back a stopped API server, with the same address, keys
// and objects.
func (c *Cluster) StartAPIServer(t testing.TB) {
	t.Helper()
	if err := c.env.ControlPlane.APIServer.Start(); err != nil {
		t.Fatal(err)
	}
}

// StartControllers runs kube-controller-manager until the test ends, with just
// what finishes deleting namespaces and dependents, and makes each namespace's
// default ServiceAccount.
func (c *Cluster) StartControllers(t testing.TB) {
	t.Helper()
	testenv.Start(t, nil, program(t, "kube-controller-manager"),
		"--kubeconfig="+Kubeconfig(t, c.Config),
		"--controllers=namespace-controller,garbage-collector-controller,serviceaccount-controller",
		"--leader-elect=false",
		"--secure-port=0",
	).Await(t, `Caches are synced.*namespace`)
}

// CRDs shaped like those of Azure Service Operator and Cluster API Provider AWS,
// for InstallCRDs.
var (
	ASO  = testenv.Path("internal", "testenv", "kubetest", "testdata", "aso.yaml")
	CAPA = testenv.Path("internal", "testenv", "kubetest", "testdata", "capa.yaml")
)

// InstallCRDs installs the CRDs in files or folders, and waits until they are served.
func (c *Cluster) InstallCRDs(t testing.TB, paths ...string) {
	t.Helper()
	c.installing.Lock()
	defer c.installing.Unlock()
	options := envtest.CRDInstallOptions{Paths: paths, ErrorIfPathMissing: true, MaxTime: startTimeout}
	if _, err := envtest.InstallCRDs(c.Config, options); err != nil {
		t.Fatal(err)
	}
}
