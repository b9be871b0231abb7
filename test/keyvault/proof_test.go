package keyvault_test

import (
	"fmt"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/test/internal/manual"
)

func TestAVaultThatAnotherToolMade(t *testing.T) {
	each(t, often, map[string]func(*testing.T, *tenant){
		"is neither changed nor deleted without the annotation": func(_ *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowAdopt, `"true"`)
			team.label(v1alpha1.LabelAllowPurge, `"true"`)
			for _, mode := range []v1alpha1.CreateMode{"default", "recover", "createOrRecover", "createOrPurge"} {
				v := team.vault(mode).existing(untagged).claimingOwnership()
				v.Annotations[v1alpha1.AnnotationReconcilePolicy] = "manage"
				v.apply().await("AdoptionRefused", "credbroker.dev/adopt=true")
				v.remove()
				v.expectNoWrites()
			}
		},
		"is recovered, and then left as it was": func(_ *testing.T, team *tenant) {
			v := team.vault("createOrRecover").existing(untagged, deleted).apply()
			v.await("AdoptionRefused")
			v.expect(untouched)
			v.expectCalls(cloudsim.PutVault, 1)
		},
		"keeps its tags once adopted, and outlives the object": func(t *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowPurge, `"true"`)
			v := team.vault("createOrPurge").existing(untagged).adopting()
			v.Spec.Tags = map[string]string{"team": "a"}
			for range 2 {
				if origin := v.apply().await("Succeeded").Status.Origin; origin != v1alpha1.OriginAdopted {
					t.Errorf("the origin is %q", origin)
				}
				v.remove()
				v.expect(updated)
			}
			if want := (map[string]string{"made-by": "terraform", "team": "a", ownerTag: v.owner()}); !maps.Equal(v.azure().Tags, want) {
				t.Errorf("the tags are %v, want %v", v.azure().Tags, want)
			}
		},
		"is deleted where manage is written out, and purged only when confirmed": func(_ *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowPurge, `"true"`)
			team.patch(team.namespaceObject(), `{"metadata":{"annotations":{%q:"manage"}}}`, v1alpha1.AnnotationReconcilePolicy)
			team.vault("default").apply().await("Succeeded") // The reconciler has now seen the Namespace.
			v := team.vault("createOrPurge").existing(untagged).adopting().apply()
			v.await("Succeeded")
			v.remove()
			v.apply().await("PurgeRefused", v1alpha1.AnnotationConfirmPurge)
			v.annotate(v1alpha1.AnnotationConfirmPurge, deletionDate(v.azure()))
			v.await("Succeeded")
			v.expect(created)
		},
		"outlives an object that took it over": func(_ *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowAdopt, `"true"`)
			v := team.vault("default").existing(someoneElses)
			v.Annotations[v1alpha1.AnnotationTakeOver] = "true"
			v.apply().await("Succeeded")
			v.remove()
			v.expect(updated)
		},
	})
}

// onAnotherCluster returns the same manifest on a new cluster of the oldest supported version.
// Its reconciler uses the same broker and Azure.
func (v vault) onAnotherCluster(t *testing.T) vault {
	e, team := *v.environment, *v.tenant
	e.Cluster, team.environment = kubetest.StartOldest(t), &e
	e.install(t)
	e.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n%s", team.namespace, team.group("rg", "")))
	return vault{&team, v.DeepCopy()}
}

func TestASecondCluster(t *testing.T) {
	first := running(t, often).tenant(t).vault("default").apply()
	first.await("Succeeded")
	second := first.onAnotherCluster(t)
	stop := second.reconcile(t, often)

	t.Log("With the same manifest, it leaves the first one's vault alone.")
	second.apply().await("OwnedByAnother", "--cluster-name="+first.uid)
	second.remove()
	first.expect(created)

	t.Log("As a rebuild of the first, it manages the vault with the name that Ready gave.")
	stop()
	second.options.ClusterName = first.uid
	second.reconcile(t, often)
	second.apply().await("Succeeded")

	t.Log("Removing the product from it, as the guide shows, deletes no vault.")
	removal := manual.Block(t, "how-to/install.md", "kubectl delete crd")
	testenv.Program(t, "kubectl")
	if out, problem, code := testenv.Run(t, []string{"KUBECONFIG=" + kubetest.Kubeconfig(t, second.Config), "HOME=" + t.TempDir()}, "sh", "-ec", removal); code != 0 {
		t.Fatal(out, problem)
	}
	first.expectCalls(cloudsim.DeleteVault, 0)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestNothingIsDeletedWhileTheCRDCannotBeRead(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	var readable atomic.Bool
	e.user.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if !readable.Load() && testenv.Mentions(request.URL.Path, "/customresourcedefinitions/") == nil {
				return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: request}, nil
			}
			return next.RoundTrip(request)
		})
	})
	e.reconcile(t, often)
	v := e.tenant(t).vault("default").apply()
	v.await("Succeeded")
	v.startDeleting()
	v.await("KubernetesUnavailable", "keyvaults.credbroker.dev")
	v.expect(created)
	readable.Store(true)
	v.awaitState(createdThenDeleted)
}
