package keyvault_test

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
)

// A vault is a KeyVault, which exists once it is applied.
type vault struct {
	*tenant
	*v1alpha1.KeyVault
}

func (n *tenant) vault(mode v1alpha1.CreateMode) vault {
	return vault{n, &v1alpha1.KeyVault{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: n.namespace, Name: "kv-" + rand.String(8), Labels: map[string]string{"environment": n.name}, Annotations: map[string]string{},
		},
		Spec: v1alpha1.KeyVaultSpec{
			AzureName:  "az-" + rand.String(8),
			Location:   "West US",
			Owner:      v1alpha1.KeyVaultOwner{Name: "group"},
			Properties: v1alpha1.KeyVaultProperties{CreateMode: mode, SKU: v1alpha1.KeyVaultSKU{Name: "premium"}},
		},
	}}
}

// adopting gives the object a person's word that it may change a vault with no owner.
func (v vault) adopting() vault {
	v.Annotations[v1alpha1.AnnotationAdopt] = "true"
	return v
}

// apply creates the object as it was built, so that it can be applied again.
func (v vault) apply() vault {
	v.t.Helper()
	testenv.NoError(v.t, v.Client.Create(v.t.Context(), v.DeepCopy()))
	return v
}

func (v vault) read() (*v1alpha1.KeyVault, error) {
	var kv v1alpha1.KeyVault
	return &kv, v.Client.Get(v.t.Context(), kube.ObjectKeyFromObject(v.KeyVault), &kv)
}

func (v vault) annotate(name, value string) {
	v.t.Helper()
	v.patch(v.DeepCopy(), `{"metadata":{"annotations":{%q:%q}}}`, name, value)
}

func (v vault) set(property, json string) {
	v.t.Helper()
	v.patch(v.DeepCopy(), `{"spec":{"properties":{%q:%s}}}`, property, json)
}

// await waits until Ready has this reason for the current spec, and a message with these parts.
func (v vault) await(reason string, parts ...string) (kv *v1alpha1.KeyVault) {
	v.t.Helper()
	testenv.Eventually(v.t, func() (err error) {
		if kv, err = v.read(); err != nil {
			return err
		}
		ready := readyOf(kv)
		if ready.Reason != reason || ready.ObservedGeneration != kv.Generation || testenv.Mentions(ready.Message, parts...) != nil {
			return fmt.Errorf("Ready is %s: %s\nwant %s with %q", ready.Reason, ready.Message, reason, parts)
		}
		return nil
	})
	return kv
}

func readyOf(kv *v1alpha1.KeyVault) v1alpha1.Condition {
	if len(kv.Status.Conditions) == 0 {
		return v1alpha1.Condition{}
	}
	return kv.Status.Conditions[0]
}

func (v vault) startDeleting() {
	v.t.Helper()
	testenv.NoError(v.t, kube.IgnoreNotFound(v.Client.Delete(v.t.Context(), v.DeepCopy())))
}

func (v vault) remove() {
	v.t.Helper()
	v.startDeleting()
	v.awaitGone(v.KeyVault)
}
