// Package e2e_test installs the release's chart and image on a cluster with a real
// kubelet, and runs the manual's own commands there. Only the clouds and
// cert-manager are simulated. Run it with make test-e2e.
package e2e_test

import (
	"context"
	"flag"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/test/internal/certmanager"
)

var (
	built    = flag.String("built", "", "the folder in which run.sh has built the images")
	released = flag.String("released", "", "the folder in which it has built the last release")
)

func TestOnACluster(t *testing.T) {
	if *built == "" {
		t.Skip("make test-e2e runs this")
	}
	s := startSuite(t)
	run := func(name string, test func(*environment)) {
		t.Run(name, func(t *testing.T) { test(s.newEnvironment(t)) })
	}

	// This one runs first and alone, because it starts from the last release's CRDs.
	run("UpgradeFromTheLastRelease", testUpgradeFromTheLastRelease)

	s.InstallCRDs(t, testenv.Path("deploy", "crds"))
	e := s.newEnvironment(t)
	t.Cleanup(func() { e.paste(removeCRDs) })

	// The drain has a release of its own. The others all install the one that the manual names.
	var drain sync.WaitGroup
	drain.Go(func() { run("DrainAndRollingUpgrade", testDrainAndRollingUpgrade) })
	run("Tutorial", testTutorial)
	run("InstallGuide", testInstallGuide)
	run("NamespacedMode", testNamespacedMode)
	drain.Wait()
}

// A suite is what all tests share: the cluster, its images, and the simulated clouds and cert-manager.
type suite struct {
	*kubetest.Cluster
	// ctx ends on an interrupt, so that tests fail and clean up.
	ctx context.Context
	// issuer is the URL in the cluster's ServiceAccount tokens.
	issuer string
	// cloudsCA is the PEM that a pod needs to trust the simulated clouds.
	cloudsCA string
}

func startSuite(t *testing.T) *suite {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	t.Cleanup(stop)
	s := &suite{Cluster: connect(t), ctx: ctx}
	e := s.newEnvironment(t)

	// The suite deletes these CRDs, and with them every object of their kinds.
	const crds = `kubectl get crds --output name | { grep -E '\.(credbroker\.dev|cert-manager\.io)$' || true; }`
	if found := e.shell(crds); found != "" {
		t.Fatalf("the suite needs a cluster with neither credbroker nor cert-manager, and this one has:\n%s", found)
	}
	t.Cleanup(func() { e.shell("for crd in $(" + crds + `); do kubectl delete "$crd" --ignore-not-found; done`) })

	for _, dir := range []string{*built, *released} {
		for _, archive := range testenv.Must(filepath.Glob(filepath.Join(dir, "*.image.tar"))) {
			e.shell(os.Getenv("E2E_LOAD_IMAGE")+` "$ARCHIVE"`, "ARCHIVE="+archive)
		}
	}
	e.startClouds()

	s.InstallCRDs(t, certmanager.CRDs)
	var certManager sync.WaitGroup
	t.Cleanup(certManager.Wait)
	certManager.Go(func() {
		// A certificate that cannot be issued yet is tried again, as in cert-manager.
		wait.Until(func() { _ = certmanager.IssueMissing(ctx, s.Client) }, time.Second, t.Context().Done())
	})
	return s
}

func connect(t *testing.T) *kubetest.Cluster {
	ctrllog.SetLogger(logr.Discard())
	testenv.NoError(t, v1alpha1.AddToScheme(scheme.Scheme))
	kubeconfig, err := clientcmd.LoadFromFile(os.Getenv("E2E_KUBECONFIG"))
	testenv.NoError(t, err)
	testenv.NoError(t, clientcmd.ResolveLocalPaths(kubeconfig))
	config, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	testenv.NoError(t, err)
	config.QPS = -1
	return &kubetest.Cluster{
		Config: config, Client: testenv.Must(client.New(config, client.Options{})), Clientset: kubernetes.NewForConfigOrDie(config),
	}
}
