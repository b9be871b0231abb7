package keyvault

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/internal/sim/sandbox"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

func TestAVaultIsAbandonedOnlyAfterFiveMinutesInARowWithoutItsSecret(t *testing.T) {
	const caller = "spiffe://test/keyvault"
	const grant = `{apiVersion: credbroker.dev/v1alpha1, kind: CallerGrant, metadata: {name: all},
  spec: {callers: [` + caller + `], namespaces: {all: true}, azure: {}}}`
	box := testenv.Must(sandbox.Start(t.TempDir(), sandbox.Options{}))
	t.Cleanup(func() { _ = box.Close() })
	broker := testenv.Must(client.New(box.Address, testenv.Must(box.Issue("keyvault", caller))))
	t.Cleanup(func() { _ = broker.Close() })
	testenv.NoError(t, box.Apply("namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: team}}"))

	longAgo := metav1.NewTime(time.Now().Add(-time.Hour))
	kv := &v1alpha1.KeyVault{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: "vault", DeletionTimestamp: &longAgo, Finalizers: []string{finalizer},
			Annotations: map[string]string{
				v1alpha1.AnnotationResourceID:     vault.ID{Subscription: "sub", Group: "rg", Name: "vault"}.String(),
				v1alpha1.AnnotationLastCredential: "aso-credential",
			},
		},
		Spec: v1alpha1.KeyVaultSpec{Owner: v1alpha1.KeyVaultOwner{ARMID: "/subscriptions/sub/resourceGroups/rg"}},
	}
	scheme := runtime.NewScheme()
	testenv.NoError(t, v1alpha1.AddToScheme(scheme))
	testenv.NoError(t, apiextensionsv1.AddToScheme(scheme))
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "keyvaults.credbroker.dev"}}
	objects := fake.NewClientBuilder().WithScheme(scheme).WithObjects(kv, crd).Build()
	r := &reconciliation{reconciler: &reconciler{cluster: cluster{objects, objects, objects}, kit: kit.New(broker, objects, nil)}, object: newObject(cluster{objects, objects, objects}, kv), state: &objectState{}}
	r.options.DefaultReconcilePolicy = policyManage
	r.namespace = corev1.Namespace{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &longAgo}}
	expectReleased := func(when string, want bool) {
		t.Helper()
		if result, err := r.finalize(t.Context()); result.released != want {
			t.Fatalf("%s, released is %v, with the error %v", when, result.released, err)
		}
	}

	r.state.credentialLostAt = longAgo.Time
	expectReleased("after another refusal", false)
	testenv.NoError(t, box.Apply("grant.yaml", grant))
	expectReleased("when the Secret is first missing again", false)
	r.state.credentialLostAt = r.state.credentialLostAt.Add(-abandonAfter)
	expectReleased("five minutes later", true)
}
