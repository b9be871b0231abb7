package e2e_test

import (
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/internal/testenv"
)

// testNamespacedMode follows the guide for a few namespaces, without cert-manager, and then deletes one of them.
func testNamespacedMode(e *environment) {
	t := e.t
	e.skipShutdownDelay()
	e.reserve(system, "team-a", "team-b")
	e.step("install")
	e.paste(createNamespace)
	e.paste(makeOwnSecrets)
	testenv.WantMentions(t, e.paste(installWithOwnSecrets), "Nothing renews")
	testenv.WantMentions(t, e.paste(watchNamespaces), "the namespaces team-a, team-b")
	e.shell("helm upgrade credbroker deploy/chart --namespace credbroker-system --reset-then-reuse-values --set keyvault.syncPeriod=2s")
	leaving, staying := e.addTenant("team-a"), e.addTenant("team-b")
	e.restartRelease()
	e.addVault(leaving)
	e.addVault(staying)

	e.step("renew the certificates, and enroll a pod")
	e.paste(makeOwnSecrets)
	e.paste(trustBroker, "NAMESPACE=team-a")
	e.testEnrollSidecar(leaving)
	e.testInjectCommand(leaving)
	e.expectNoRefusalByRBAC()

	e.step("delete a tenant that has a vault")
	e.shell("kubectl delete namespace team-a --wait=false")
	e.awaitGone(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: leaving.namespace}})
	if state := e.vaultInAzure(leaving); !state.SoftDeleted {
		t.Errorf("the deleted tenant's vault is %+v, want it soft-deleted", state)
	}

	e.step("restart: the other tenant's vault is still recovered")
	e.restartRelease()
	e.callClouds("soft-delete", staying.vault, nil)
	e.awaitVaultReady(staying)
	e.await(func() error {
		reconciler := e.pods(system, reconcilerPods)[0]
		metrics, err := e.Clientset.CoreV1().Pods(system).ProxyGet("http", reconciler.Name, "8080", "metrics", nil).DoRaw(e.ctx)
		if err != nil {
			return err
		}
		if !regexp.MustCompile(`(?m)^credbroker_keyvault_objects\{reason="Succeeded".*\} 1$`).Match(metrics) {
			return fmt.Errorf("want one vault to count as Succeeded:\n%s", metrics)
		}
		return nil
	})

	e.step("upgrade, with the deleted namespace still listed")
	testenv.WantMentions(t, e.paste(upgradeRelease), "were deleted, and got no Roles: team-a")
	e.restrict("team-a")
	e.paste(upgradeRelease)
	testenv.WantMentions(t, e.shell("kubectl --namespace team-a get rolebindings --output name"), "/credbroker\n", "/credbroker-keyvault\n")
}
