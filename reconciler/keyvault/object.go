package keyvault

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/misplaced"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

const finalizer = "credbroker.dev/keyvault"

// The values of v1alpha1.AnnotationReconcilePolicy.
const (
	policyManage = "manage"
	policySkip   = "skip"
	policyDetach = "detach-on-delete"
)

var policies = []string{policyManage, policySkip, policyDetach}

// An object is the Kubernetes side of one reconcile: a KeyVault, its Namespace and its group.
type object struct {
	cluster    cluster
	kv         *v1alpha1.KeyVault          // each patch overwrites it with the API server's reply
	generation int64                       // when the reconcile began
	properties v1alpha1.KeyVaultProperties // a copy, with the values from ConfigMaps
	namespace  corev1.Namespace
	group      *group                  // nil when deleting, which uses the recorded ID
	status     v1alpha1.KeyVaultStatus // written at the end
}

func newObject(c cluster, kv *v1alpha1.KeyVault) *object {
	return &object{cluster: c, kv: kv, generation: kv.Generation, properties: *kv.Spec.Properties.DeepCopy(), status: *kv.Status.DeepCopy()}
}

func (o *object) azureName() string { return cmp.Or(o.kv.Spec.AzureName, o.kv.Name) }

// writtenPolicy returns the reconcile policy of the object or its Namespace, if either has one.
func (o *object) writtenPolicy() (string, bool) {
	policy, ok := o.kv.Annotations[v1alpha1.AnnotationReconcilePolicy]
	if !ok {
		policy, ok = o.namespace.Annotations[v1alpha1.AnnotationReconcilePolicy]
	}
	return policy, ok
}

// misplacedPolicy returns a sentence if the policy that would apply is misspelt, or is a label.
func (o *object) misplacedPolicy() string {
	const key = v1alpha1.AnnotationReconcilePolicy
	if err := misplaced.Check(o.kv, key); err != nil {
		return "The object " + err.Error() + "."
	}
	if err := misplaced.Check(&o.namespace, key); err != nil && !metav1.HasAnnotation(o.kv.ObjectMeta, key) {
		return "Its Namespace " + err.Error() + "."
	}
	return ""
}

// checkUnchanged asks the API server whether the object, its Namespace and its group
// are still as the cache showed them.
func (o *object) checkUnchanged(ctx context.Context) error {
	var kv v1alpha1.KeyVault
	var namespace corev1.Namespace
	if err := errors.Join(
		o.cluster.apiServer.Get(ctx, kube.ObjectKeyFromObject(o.kv), &kv),
		o.cluster.apiServer.Get(ctx, kube.ObjectKeyFromObject(&o.namespace), &namespace),
	); err != nil {
		return err
	}
	if kv.ResourceVersion != o.kv.ResourceVersion || !sameNamespace(&namespace, &o.namespace) {
		return errStale
	}
	if o.group == nil {
		return nil
	}
	group, err := o.findGroupIn(ctx, o.cluster.apiServer)
	if errors.Is(err, errNoGroup) || err == nil && !group.sameAs(o.group) {
		return errStale
	}
	return err
}

// recordOwnership records that the object owns its vault. It uses no optimistic
// lock, because a concurrent edit must not prevent the record.
func (o *object) recordOwnership(ctx context.Context, id vault.ID) error {
	patch := kube.MergeFrom(o.kv.DeepCopy())
	metav1.SetMetaDataAnnotation(&o.kv.ObjectMeta, v1alpha1.AnnotationResourceID, id.String())
	return o.cluster.client.Patch(ctx, o.kv, patch)
}

func (o *object) setFinalizer(ctx context.Context, change func(kube.Object, string) bool) error {
	patch := kube.MergeFromWithOptions(o.kv.DeepCopy(), kube.MergeFromWithOptimisticLock{})
	if !change(o.kv, finalizer) {
		return nil
	}
	return o.cluster.client.Patch(ctx, o.kv, patch)
}

func (o *object) setReady(ready v1alpha1.Condition) {
	before := readyOf(o.kv)
	ready.ObservedGeneration, ready.LastTransitionTime = o.generation, before.LastTransitionTime
	if ready.Status != before.Status {
		ready.LastTransitionTime = metav1.Now()
	}
	o.status.Conditions = []v1alpha1.Condition{ready}
}

// clearReady is for an object that is no longer managed, but may be kept by another finalizer.
func (o *object) clearReady(ctx context.Context) error {
	if len(o.kv.Finalizers) == 0 {
		return nil
	}
	o.status.Conditions = nil
	return o.updateStatus(ctx)
}

// updateStatus writes the status, if it has changed.
func (o *object) updateStatus(ctx context.Context) error {
	if equality.Semantic.DeepEqual(o.status, o.kv.Status) {
		return nil
	}
	// The patch is worked out without the spec, which can be large.
	patch, err := kube.MergeFrom(&v1alpha1.KeyVault{Status: o.kv.Status}).Data(&v1alpha1.KeyVault{Status: o.status})
	if err != nil {
		return err
	}
	return o.cluster.client.Status().Patch(ctx, o.kv, kube.RawPatch(types.MergePatchType, patch))
}

func readyOf(kv *v1alpha1.KeyVault) v1alpha1.Condition {
	for _, condition := range kv.Status.Conditions {
		if condition.Type == v1alpha1.ConditionReady {
			return condition
		}
	}
	return v1alpha1.Condition{}
}
