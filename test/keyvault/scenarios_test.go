package keyvault_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// example is the vault of a file in deploy/examples, and a function that applies the file with a credential.
func (e *environment) example(t *testing.T, file, namespace, group, azureName string) (v vault, deploy func()) {
	team := &tenant{environment: e, t: t, namespace: namespace, subscription: uuid.NewString()}
	team.app = e.newApp(team.subscription)
	e.cloud.ARM.AddGroup(team.subscription, group)
	v = team.vault("")
	v.Name, v.Spec.AzureName = "secrets", azureName
	return v, func() {
		e.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")
		e.Apply(t, team.secret("aso-credential", team.app))
		e.ApplyFile(t, testenv.Path("deploy", "examples", file))
	}
}

func (e *environment) runCommand(t testing.TB, namespace string, args ...string) *testenv.Process {
	t.Helper()
	return e.run(t, e.user, testenv.Binary(t), append([]string{"keyvault", "--watch-namespaces", namespace}, args...)...)
}

func TestAProductionVaultComesBackWithItsContentsAndConverges(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	v, deploy := e.example(t, "keyvault-production.yaml", "shop", "rg-shop", "kv-shop-prod")
	ops := testenv.FreeAddress(t)
	reconciler := e.runCommand(t, "shop", "--sync-period", often.String(), "--ops-listen", ops, "--cluster-name", "west", "--log-level", "debug")
	deploy()
	v.await("Succeeded")

	e.cloud.ARM.EditVault("kv-shop-prod", func(a *cloudsim.Vault) {
		withSecret(a)
		a.Properties["sku"] = map[string]any{"name": "premium"}
		deleted(a)
	})
	recovered := state{sku: "standard", hasSecret: true}
	v.awaitState(recovered)
	v.await("Succeeded")
	v.awaitEvent("Recovered", "role assignments")
	if owner := v.azure().Tags[ownerTag]; owner != "west/shop/secrets" {
		t.Errorf("the owner tag is %q", owner)
	}
	e.awaitPage(t, ops, "/metrics", `credbroker_keyvault_operations_total{operation="recover",result="ok"} 1`)
	e.awaitPage(t, ops, "/metrics", `credbroker_keyvault_objects{reason="Succeeded",severity=""} 1`)

	v.remove()
	v.expect(recovered)
	e.awaitPage(t, ops, "/metrics", `credbroker_keyvault_objects{reason="Succeeded",severity=""} 0`)
	if log := reconciler.Stderr.String(); strings.Contains(log, "eyJ") || strings.Contains(log, v.app.Secrets[0]) {
		t.Error("a secret reached the log")
	}
}

// It has its own cluster, because the controller manager would empty other tests' namespaces.
func TestAStagingNamespaceGetsAFreshVaultEveryTime(t *testing.T) {
	t.Parallel()
	e := withoutBroker(t, kubetest.Start(t))
	e.startBroker(t, e.Config)
	e.StartControllers(t)
	v, deploy := e.example(t, "keyvault-staging.yaml", "shop-staging", "rg-shop-staging", "kv-shop-staging")
	global := v.addGlobalCredential()
	e.runCommand(t, "shop-staging")
	for round := range 4 {
		deploy()
		v.await("Succeeded")
		v.expect(state{sku: "standard"})
		v.expectCalls(cloudsim.PurgeVault, round)

		e.cloud.ARM.EditVault("kv-shop-staging", withSecret)
		v.terminate()
		v.awaitGone(v.namespaceObject())
		v.expect(state{sku: "standard", hasSecret: true, deleted: true})
	}
	if n := e.cloud.Entra.Count(cloudsim.Any, global.ClientID); n > 0 {
		t.Errorf("the global credential signed in %d times", n)
	}
}

func TestTheReconcilersUserCannotReadSecrets(t *testing.T) {
	t.Parallel()
	team := withoutBroker(t, kubetest.Shared(t)).tenant(t)
	clientset, err := kubernetes.NewForConfig(team.user)
	testenv.NoError(t, err)
	secrets := clientset.CoreV1().Secrets(team.namespace)
	_, getErr := secrets.Get(t.Context(), "aso-credential", metav1.GetOptions{})
	_, listErr := secrets.List(t.Context(), metav1.ListOptions{})
	if !apierrors.IsForbidden(getErr) || !apierrors.IsForbidden(listErr) {
		t.Errorf("get: %v; list: %v", getErr, listErr)
	}
}

func TestAStandbyWorksOnlyOnceTheLeaderHasGone(t *testing.T) {
	t.Parallel()
	team := newEnvironment(t).tenant(t)
	start := func() (*testenv.Process, string) {
		ops := testenv.FreeAddress(t)
		return team.runCommand(t, team.namespace, "--leader-elect", "--leader-elect-namespace", "credbroker-system", "--ops-listen", ops), ops
	}
	leader, _ := start()
	team.vault(v1alpha1.CreateModeDefault).apply().await("Succeeded")
	standby, ops := start()
	team.awaitPage(t, ops, "/readyz", "ok")
	team.awaitPage(t, ops, "/healthz", "ok")
	team.vault(v1alpha1.CreateModeDefault).apply().await("Succeeded")
	if team.pageHas(ops, "/metrics", "credbroker_keyvault_objects{") == nil {
		t.Error("the standby has reconciled")
	}

	leader.Signal(syscall.SIGTERM)
	if code := leader.Wait(t); code != 0 {
		t.Errorf("the leader exited with %d", code)
	}
	team.vault(v1alpha1.CreateModeDefault).apply().await("Succeeded")
	standby.Await(t, "wrote to Azure")
}
