package e2e_test

import (
	"fmt"
	"path/filepath"

	"github.com/google/go-cmp/cmp"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const ownerTag = "credbroker.dev-owner"

func testUpgradeFromTheLastRelease(e *environment) {
	t := e.t
	chart := filepath.Join(*released, "credbroker-0.0.0-released.tgz")
	e.reserve(system, "team-a")
	e.restrict(system)
	e.shell(`helm install credbroker "$CHART" --namespace credbroker-system --set keyvault.syncPeriod=2s \
  --set-json 'tls.certManager.callers=[{"namespace": "team-a", "serviceAccount": "app"}]'`, "CHART="+chart)
	n := e.addTenant("team-a")
	e.addRoleIdentity("stored", n.namespace)
	e.awaitRelease()
	e.addVault(n)
	loads := e.startLoadOnBothServices(n, "credbroker", system)

	// The other tests' grants do not exist yet, and the chart's own may change.
	const storedObjects = `kubectl get credbroker,keyvaults --all-namespaces --selector '!app.kubernetes.io/managed-by' --output json |
  jq '[.items[] | {kind, name: .metadata.name, spec, ready: [.status.conditions[]? | select(.type == "Ready").status]}] | unique'`
	e.shell("kubectl wait callergrants,awsclusterroleidentities,awsclusterstaticidentities,awsserviceaccountidentities --all --all-namespaces --for condition=Ready --timeout 8m")
	objectsBefore, vaultBefore := e.shell(storedObjects), e.vaultInAzure(n)
	brokers, reconcilers := e.pods(system, brokerPods), e.pods(system, reconcilerPods)

	e.step("upgrade")
	e.paste(upgradeRelease)
	e.awaitReplaced(reconcilers, reconcilerPods)
	e.awaitReplaced(brokers, brokerPods)
	expectNoFailure(loads...)

	e.step("wait until the new reconciler has compared the vault with its spec twice")
	reads := e.vaultInAzure(n).Reads
	e.await(func() error {
		if state := e.vaultInAzure(n); state.Reads < reads+3 {
			return fmt.Errorf("the vault is %+v, after %d reads at the upgrade", state, reads)
		}
		return nil
	})
	vault := e.vaultInAzure(n)
	if writes := vault.Writes - vaultBefore.Writes; writes != 1 || vault.Tags[ownerTag] == vaultBefore.Tags[ownerTag] {
		t.Errorf("the upgrade wrote to the vault %d times, want once, for the cluster's name in %v", writes, vault.Tags)
	}
	vaultBefore.Tags[ownerTag] = vault.Tags[ownerTag]
	if diff := cmp.Diff(vaultBefore.Tags, vault.Tags) + cmp.Diff(vaultBefore.Properties, vault.Properties); diff != "" {
		t.Errorf("the upgrade changed the vault (-before +after):\n%s", diff)
	}
	if diff := cmp.Diff(objectsBefore, e.shell(storedObjects)); diff != "" {
		t.Errorf("the stored objects changed (-before +after):\n%s", diff)
	}
	e.expectOwners(e.awaitWorkload(loads[0].pod, "client "+n.namespace), n.clientID, n.roleARN)
}

// The values differ from the defaults only so that this release leaves the other tests' objects alone.
func testDrainAndRollingUpgrade(e *environment) {
	const release = "credbroker-available"
	e.reserve(release, "available")
	e.restrict(release)
	archive := "CHART=" + filepath.Join(*built, "credbroker-0.0.0-dev.tgz")
	e.shell(`helm install credbroker-available "$CHART" --namespace credbroker-available \
  --set keyvault.enabled=false,broker.writeStatus=false,userRoles.enabled=false \
  --set-json 'tls.certManager.callers=[{"namespace": "available", "serviceAccount": "app"}]'`, archive)
	n := e.addTenant("available")
	brokers := e.awaitPods(release, brokerPods, 2)
	loads := e.startLoadOnBothServices(n, release, release)

	// The load has just filled the DNS cache with these two pods, which is the worst case.
	e.step("evict both replicas, as fast as the disruption budget allows")
	for _, pod := range brokers {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: release, Name: pod.Name}}
		e.await(func() error { return e.Clientset.PolicyV1().Evictions(release).Evict(e.ctx, eviction) })
	}
	e.awaitReplaced(brokers, brokerPods)
	expectNoFailure(loads...)

	e.step("rolling upgrade")
	brokers = e.pods(release, brokerPods)
	e.shell(`helm upgrade credbroker-available "$CHART" --namespace credbroker-available --reset-then-reuse-values --set pods.labels.revision=second`, archive)
	e.awaitReplaced(brokers, brokerPods)
	expectNoFailure(loads...)
}
