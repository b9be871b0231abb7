//go:build linux

// Package hostile_test lets one tenant use everything that it controls against the real broker and
// reconciler, all at once, and watches another tenant that shares its controller.
package hostile_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// The two namespaces.
const hostile, victim = "hostile", "victim"

// In MiB: half of the chart's limit for the broker, which is sized for 100,000 tenants, and all of the reconciler's.
const brokerLimit, reconcilerLimit = 1024, 512

const cacheEntries = 1000

type environment struct {
	*kubetest.Cluster
	*brokertest.Kit
	t                         testing.TB
	broker                    *brokertest.Broker
	reconciler                *testenv.Process
	enrollAddress, stsAddress string
	// controller is the caller that serves both tenants.
	controller brokerv1.BrokerServiceClient
	// podToken lets the hostile tenant enroll a pod of its own.
	podToken string
}

// newEnvironment starts the broker and the reconciler once the hostile tenant's objects are stored.
func newEnvironment(t testing.TB) *environment {
	e := &environment{Cluster: kubetest.Start(t), Kit: brokertest.New(t, fx.Caller), t: t}
	e.TrustCluster(e.Issuer(t))
	e.Apply(t, fx.Join(fx.Namespace(fx.BrokerNamespace), fx.Namespace(hostile), fx.Namespace(victim),
		fx.Grant("controller", fx.Caller, "namespaces: {all: true}", "azure: {scopes: ["+grantedScopes()+"]}", "aws: {}"),
		fx.Grant("reconciler", fx.Caller, "namespaces: {all: true}", "azure: {}"),
		fx.Grant("pods", "spiffe://cluster.local/ns/{namespace}/sa/app", "namespaces: {all: true}", "azure: {}", "allowEnrollment: true"),
		e.azureSecret(victim, fx.NamespaceSecret, victim), e.azureSecret(hostile, fx.NamespaceSecret, hostile),
	))
	for _, namespace := range []string{hostile, victim} {
		e.Cloud.ARM.AddGroup(fx.Subscription(namespace), "rg")
		e.Apply(t, fx.Object("AzureResourceGroup", "name: rg, namespace: "+namespace, "azureName: rg"))
	}
	e.podToken = testenv.Must(e.PodToken(t.Context(), hostile, "app", "app", brokertest.EnrollAudience))
	e.storeHostileObjects()

	kubeconfig := "--kubeconfig=" + kubetest.Kubeconfig(t, e.Config)
	e.broker = e.StartBroker(t, nil, append(brokertest.ServiceAccountFlags(t), kubeconfig,
		"--write-status", "--write-events", fmt.Sprint("--cache-entries=", cacheEntries), "--audit-log="+filepath.Join(t.TempDir(), "audit.log"))...)
	e.capMemory(e.broker.Process, brokerLimit)
	e.reconciler = testenv.Start(t, append(e.CloudEnv(), e.ClientEnv(e.broker.Address)...), testenv.Binary(t), "keyvault", kubeconfig)
	e.capMemory(e.reconciler, reconcilerLimit)

	e.enrollAddress, e.stsAddress = brokertest.ServiceAccountAddresses(t, e.broker.Process)
	e.broker.AwaitReady(t)
	e.controller = brokerv1.NewBrokerServiceClient(e.Dial(t, e.broker.Address))
	return e
}

// capMemory makes a process crash if it maps more than mib. Unlike a cgroup, it needs no root.
func (e *environment) capMemory(p *testenv.Process, mib uint64) {
	testenv.NoError(e.t, unix.Prlimit(p.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: mib << 20, Max: mib << 20}, nil))
}

// azureSecret registers an app, and returns a Secret for it.
func (e *environment) azureSecret(namespace, name, app string) string {
	e.Cloud.Entra.SetApp(cloudsim.App{
		TenantID: fx.Tenant, ClientID: fx.GUID(app), Secrets: []string{fx.Password(app)}, Subscriptions: []string{fx.Subscription(app)},
	})
	return fx.AzureSecret(namespace, name, app)
}

// awaitReady waits until the object of a manifest has the condition Ready.
func (e *environment) awaitReady(manifest string) {
	e.t.Helper()
	o := kubetest.Decode(e.t, manifest)[0]
	testenv.Eventually(e.t, func() error {
		if err := e.Client.Get(context.Background(), client.ObjectKeyFromObject(o), o); err != nil {
			return err
		}
		conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
		if len(conditions) == 0 || conditions[0].(map[string]any)["status"] != "True" {
			return fmt.Errorf("%s %s has the conditions %v", o.GetKind(), o.GetName(), conditions)
		}
		return nil
	})
}
