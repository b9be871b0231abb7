package keyvault_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

func (v vault) withPermissions(n int) vault {
	keys := slices.Repeat([]string{"get"}, n)
	v.Spec.Properties.AccessPolicies = []v1alpha1.KeyVaultAccessPolicy{{ObjectID: uuid.NewString(), Permissions: v1alpha1.KeyVaultPermissions{Keys: keys}}}
	return v
}

// It is not parallel, because such objects keep the API server busy.
func TestHugeObjectsFailAloneInLittleMemory(t *testing.T) {
	e := newEnvironment(t)
	hostile, other := e.tenant(t), e.tenant(t)
	var huge []vault
	for range 30 {
		v := hostile.vault("default").withPermissions(100_000)
		v.APIVersion, v.Kind = v1alpha1.GroupVersion.String(), "KeyVault"
		hostile.store(string(testenv.Must(json.Marshal(v.KeyVault))))
		huge = append(huge, v)
	}
	t.Cleanup(func() { // Other tests' reconcilers should not have to list them.
		for _, v := range huge {
			e.Delete(t, fmt.Sprintf("{apiVersion: credbroker.dev/v1alpha1, kind: KeyVault, metadata: {namespace: %s, name: %s}}", v.namespace, v.Name))
		}
	})
	reconciler := e.runCommand(t, hostile.namespace+","+other.namespace)
	other.vault("default").apply().await("Succeeded")
	hostile.vault("default").apply().await("Succeeded")
	for i := range huge { // The API server is slow to write such objects, so each has its own deadline.
		testenv.Eventually(t, func() error {
			if refused := strings.Count(reconciler.Stderr.String(), "LimitExceeded"); refused <= i {
				return fmt.Errorf("%d objects have been refused", refused)
			}
			return nil
		})
	}
	huge[0].await("LimitExceeded", "accessPolicies[0].permissions.keys", "64")
	huge[0].expectCalls(cloudsim.Any, 0)
	const halfTheChartsLimit = 256
	_, peak := reconciler.Memory(t)
	t.Logf("the reconciler peaked at %.0f MiB", peak)
	if peak > halfTheChartsLimit {
		t.Errorf("that is more than %d MiB", halfTheChartsLimit)
	}
}

func TestLargeObjects(t *testing.T) {
	each(t, never, map[string]func(*testing.T, *tenant){
		"a stored one past a limit is left alone, and deleted as its policy says": func(_ *testing.T, team *tenant) {
			for policy, want := range map[string]state{"manage": createdThenDeleted, "detach-on-delete": created} {
				v := team.vault("default")
				v.Annotations[v1alpha1.AnnotationReconcilePolicy] = policy
				v.apply().await("Succeeded")
				v.set("accessPolicies", `[{"objectId": "a", "permissions": {"keys": [`+strings.Repeat(`"get",`, 20_000)+`"get"]}}]`)
				v.await("LimitExceeded")
				v.remove()
				v.expectCalls(cloudsim.PutVault, 1)
				v.expect(want)
			}
		},
		"one at Azure's own limits works": func(_ *testing.T, team *tenant) {
			v := team.vault("default").withPermissions(21)
			v.Spec.Properties.AccessPolicies = slices.Repeat(v.Spec.Properties.AccessPolicies, 1024)
			v.Spec.Properties.NetworkACLs = &v1alpha1.KeyVaultNetworkACLs{
				IPRules:             slices.Repeat([]v1alpha1.KeyVaultIPRule{{Value: "192.0.2.1"}}, 1000),
				VirtualNetworkRules: slices.Repeat([]v1alpha1.KeyVaultVirtualNetworkRule{{Reference: v1alpha1.ARMReference{ARMID: "/subscriptions/s/subnet"}}}, 200),
			}
			v.apply().await("Succeeded")
			v.remove()
			v.expect(createdThenDeleted)
		},
		"one namespace's slow ones do not hold up another's": func(t *testing.T, team *tenant) {
			large := func(team *tenant) vault {
				v := team.vault("default")
				v.Annotations["padding"] = strings.Repeat("x", 100_000)
				return v
			}
			var slow []vault
			for range 4 {
				v := large(team)
				defer v.inject(cloudsim.Fault{Hang: true})()
				slow = append(slow, v.apply())
			}
			awaitCalled(t, slow, 1)
			large(team.tenant(t)).apply().await("Succeeded")
			if awaitCalled(t, slow, 1) == len(slow) {
				t.Error("every slow one was given a worker")
			}
		},
		"long annotations hide no change to the object or its group": func(t *testing.T, team *tenant) {
			padding := strings.Repeat("x", 200_000)
			forGroup := team.newApp(team.subscription)
			team.Apply(t, team.secret("for-group", forGroup))
			v := team.vault("default")
			v.Annotations["padding"] = padding
			v.apply().await("Succeeded")
			team.Apply(t, team.group("rg", "padding: "+padding+", "+v1alpha1.AnnotationCredentialFrom+": for-group"))
			v.awaitCaller(forGroup)
			v.annotate(v1alpha1.AnnotationReconcilePolicy, "nonsense")
			v.await("InvalidReconcilePolicy")
		},
	})
}

func TestLargeConfigMapsAreReadWithinTheNamespacesLimit(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	const size, burst, perSecond, unit, inProgress = 1_000_000, 4000, 200, 8 << 10, 2
	var reads atomic.Int32
	firstRead := sync.OnceValue(time.Now)
	e.user.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if strings.Contains(request.URL.Path, "/configmaps/") {
				allowed := int(burst+perSecond*time.Since(firstRead()).Seconds())*unit/size + inProgress + 1
				if n := int(reads.Add(1)); n > allowed {
					t.Errorf("this is read %d, and the limit allows %d", n, allowed)
				}
			}
			return next.RoundTrip(request)
		})
	})
	team := e.tenant(t)
	var policies []v1alpha1.KeyVaultAccessPolicy
	for i := range 16 {
		name := fmt.Sprint("ids-", i)
		testenv.NoError(t, e.Client.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: team.namespace, Name: name},
			Data:       map[string]string{"id": uuid.NewString(), "padding": strings.Repeat("x", size)},
		}))
		policies = append(policies, v1alpha1.KeyVaultAccessPolicy{ObjectIDFromConfig: &v1alpha1.ConfigMapReference{Name: name, Key: "id"}})
	}
	var vaults []vault
	for range 24 {
		v := team.vault("default")
		v.Spec.Properties.AccessPolicies = policies
		vaults = append(vaults, v.apply())
	}

	e.reconcile(t, never)
	testenv.Eventually(t, func() error {
		if n := reads.Load(); n < 45 {
			return fmt.Errorf("%d were read, which is not far enough past the burst", n)
		}
		return nil
	})
	for _, v := range vaults[1:] {
		v.startDeleting()
	}
	vaults[0].await("Succeeded")
	if got := len(vaults[0].azure().Properties["accessPolicies"].([]any)); got != len(policies) {
		t.Errorf("the vault has %d access policies", got)
	}
}
