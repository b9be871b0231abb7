package keyvault_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

const (
	namespaceRule = `{apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}`
	crdRule       = `{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}`
	secretRule    = `{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}`
	groupRule     = `{apiGroups: [credbroker.dev, resources.azure.com], resources: [azureresourcegroups, resourcegroups, awsserviceaccountidentities], verbs: [get, list, watch]}`
	vaultRule     = `{apiGroups: [credbroker.dev], resources: [keyvaults, keyvaults/status], verbs: [get, list, watch, patch]}`
	identityRule  = `{apiGroups: [credbroker.dev], verbs: [get, list, watch],
  resources: [callergrants, azuresharedidentities, awsclustercontrolleridentities, awsclusterroleidentities, awsclusterstaticidentities]}`
)

// namespaced is a broker and a reconciler that serve two tenants, with a Role in each.
type namespaced struct {
	*environment
	leaving, staying *tenant
	brokerUser       *rest.Config
	brokerProcess    *brokertest.Broker
	reconciler       *testenv.Process
	ops              string
}

// newNamespaced gives the reconciler its rights on KeyVaults in the whole cluster, as the chart does, or only in the Roles.
func newNamespaced(t *testing.T, clusterWideVaults bool) *namespaced {
	e := withoutBroker(t, kubetest.Shared(t))
	n := &namespaced{environment: e, leaving: e.tenant(t), staying: e.tenant(t)}
	brokerName, reconcilerName := e.name+"-broker", e.name+"-reconciler"
	n.brokerUser, n.user = e.User(t, brokerName), e.User(t, reconcilerName)
	rules := func(list ...string) string { return "[" + strings.Join(list, ",") + "]" }
	inCluster, inRole := rules(namespaceRule, crdRule), rules(groupRule, vaultRule)
	if clusterWideVaults {
		inCluster, inRole = rules(namespaceRule, crdRule, vaultRule), rules(groupRule)
	}
	e.Allow(t, brokerName, "", rules(namespaceRule, identityRule))
	e.Allow(t, brokerName, e.name, rules(secretRule))
	e.Allow(t, reconcilerName, "", inCluster)
	for _, team := range []*tenant{n.leaving, n.staying} {
		e.Allow(t, brokerName, team.namespace, rules(secretRule, groupRule))
		e.Allow(t, reconcilerName, team.namespace, inRole)
	}
	n.restartBroker(t)
	n.restartReconciler(t)
	return n
}

func (n *namespaced) watched(more ...string) string {
	return strings.Join(append(more, n.leaving.namespace, n.staying.namespace), ",")
}

func (n *namespaced) restartBroker(t *testing.T, moreNamespaces ...string) {
	if n.brokerProcess != nil {
		n.brokerProcess.Signal(syscall.SIGKILL)
		n.brokerProcess.Wait(t)
	}
	n.brokerProcess = n.startBroker(t, n.brokerUser, "--watch-namespaces", n.watched(moreNamespaces...))
}

func (n *namespaced) restartReconciler(t *testing.T, moreNamespaces ...string) {
	if n.reconciler != nil {
		n.reconciler.Signal(syscall.SIGKILL)
		n.reconciler.Wait(t)
	}
	n.ops = testenv.FreeAddress(t)
	n.reconciler = n.runCommand(t, n.watched(moreNamespaces...), "--ops-listen", n.ops, "--sync-period", often.String())
}

// loseRoles deletes the leaving tenant's RoleBindings, and waits until they no longer count.
func (n *namespaced) loseRoles(t *testing.T) {
	testenv.NoError(t, n.Clientset.RbacV1().RoleBindings(n.leaving.namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	for _, user := range []*rest.Config{n.brokerUser, n.user} {
		api := testenv.Must(kubernetes.NewForConfig(user)).RESTClient()
		testenv.Eventually(t, func() error {
			err := api.Get().AbsPath("/apis/credbroker.dev/v1alpha1/namespaces", n.leaving.namespace, "azureresourcegroups").Do(t.Context()).Error()
			if !apierrors.IsForbidden(err) {
				return errors.Join(err, errors.New("the Role still counts"))
			}
			return nil
		})
	}
}

func (n *namespaced) awaitCount(t *testing.T, reason, severity string, want int) {
	t.Helper()
	n.awaitPage(t, n.ops, "/metrics", fmt.Sprintf("credbroker_keyvault_objects{reason=%q,severity=%q} %d\n", reason, severity, want))
}

func TestANamespaceThatLosesItsRolesFirstStillHasItsVaultDeleted(t *testing.T) {
	t.Parallel()
	for name, brokerRestarts := range map[string]bool{"the broker sees the Secret go": false, "the broker can no longer read the namespace": true} {
		t.Run(name, func(t *testing.T) {
			n := newNamespaced(t, true)
			global := n.leaving.addGlobalCredential()
			v := n.leaving.vault("default").apply()
			v.await("Succeeded")

			v.terminate()
			n.loseRoles(t)
			v.Delete(t, v.secret("aso-credential", v.app))
			v.Delete(t, v.group("rg", ""))
			if brokerRestarts {
				n.restartBroker(t)
			}
			v.await("KubernetesUnavailable")
			v.remove()
			v.expect(createdThenDeleted)
			if calls := n.cloud.Entra.Count(cloudsim.Any, global.ClientID); calls > 0 {
				t.Errorf("the global credential signed in %d times", calls)
			}
		})
	}
}

func TestABrokerThatIsNotSyncedDeletesNothingWhileTheNamespaceHasItsRoles(t *testing.T) {
	t.Parallel()
	n := newNamespaced(t, true)
	v := n.leaving.vault("default").apply()
	v.await("Succeeded")

	n.Allow(t, n.name+"-broker", v.namespace, "["+groupRule+"]")
	n.restartBroker(t)
	v.terminate()
	v.startDeleting()
	v.await("NotSynced")
	v.expect(created)
}

func TestAMissingOrForbiddenNamespaceAffectsOnlyItself(t *testing.T) {
	t.Parallel()
	n := newNamespaced(t, false)
	v := n.leaving.vault("default").apply()
	v.await("Succeeded")
	n.staying.vault("default").apply().await("Succeeded")
	n.awaitCount(t, "Succeeded", "", 2)

	n.loseRoles(t)
	v.startDeleting()
	n.awaitCount(t, "Succeeded", "", 1)
	v.expect(created)

	n.restartBroker(t, "no-such-namespace")
	n.restartReconciler(t, "no-such-namespace")
	n.staying.vault("default").apply().await("Succeeded")
	n.awaitPage(t, n.ops, "/readyz", "ok")
	n.awaitCount(t, "Succeeded", "", 2)
	n.awaitPage(t, n.ops, "/metrics", "credbroker_keyvault_forbidden_watches 6\n") // three kinds in each of two namespaces

	n.Allow(t, n.name+"-broker", v.namespace, "["+secretRule+","+groupRule+"]")
	n.Allow(t, n.name+"-reconciler", v.namespace, "["+vaultRule+","+groupRule+"]")
	v.awaitGone(v.KeyVault)
	v.expect(createdThenDeleted)
	n.awaitPage(t, n.ops, "/metrics", "credbroker_keyvault_forbidden_watches 3\n")
}
