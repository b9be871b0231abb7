package keyvault

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
)

const finalizer = "credbroker.dev/keyvault"

// The values of v1alpha1.AnnotationReconcilePolicy.
const (
	policyManage = "manage"
	policySkip   = "skip"
	policyDetach = "detach-on-delete"
)

// A pass is one reconcile of one object.
type pass struct {
	*reconciler
	*memo
	kv         *v1alpha1.KeyVault
	generation int64
	namespace  corev1.Namespace
	group      *group                  // nil when deleting, which goes by the records
	status     v1alpha1.KeyVaultStatus // to be written at the end

	patience     time.Duration // the least wait before asking Azure how it is getting on
	groupChanged bool
}

func (p *pass) run(ctx context.Context) (outcome, error) {
	if err := p.cached.Get(ctx, kube.ObjectKey{Name: p.kv.Namespace}, &p.namespace); err != nil {
		return outcome{}, err
	}
	switch policy := p.policy(); {
	case !slices.Contains([]string{policyManage, policySkip, policyDetach}, policy):
		return outcome{ready: invalidReconcilePolicy.because("The annotation %s is %.64q. Set it to %s, %s or %s.",
			v1alpha1.AnnotationReconcilePolicy, policy, policyManage, policySkip, policyDetach)}, nil
	case p.kv.DeletionTimestamp != nil:
		return p.finalize(ctx)
	default:
		return p.maintain(ctx)
	}
}

func (p *pass) policy() string {
	for _, annotations := range []map[string]string{p.kv.Annotations, p.namespace.Annotations} {
		if policy, ok := annotations[v1alpha1.AnnotationReconcilePolicy]; ok {
			return policy
		}
	}
	return policyManage
}

// maintain works towards a live vault that matches the spec.
func (p *pass) maintain(ctx context.Context) (outcome, error) {
	if err := p.setFinalizer(ctx, controllerutil.AddFinalizer); err != nil {
		return outcome{}, err
	}
	group, err := p.findGroup(ctx)
	if errors.Is(err, errNoGroup) {
		return outcome{ready: waitingForOwner.because("There is no AzureResourceGroup or ResourceGroup %s in this namespace.", p.kv.Spec.Owner.Name)}, nil
	} else if err != nil {
		return outcome{}, err
	}
	if !groupName.MatchString(group.name) {
		return outcome{ready: resourceGroupNotFound.because("Azure allows no resource group to be named %.100q. Correct the owner.", group.name)}, nil
	}
	p.groupChanged = p.groupCredential != nil && *p.groupCredential != group.credential
	p.group, p.groupCredential = &group, &group.credential

	if p.unpinOwed { // or the broker would refuse the credential that the object was repointed to
		if err := p.unpin(ctx); err != nil {
			return outcome{}, err
		}
	}
	p.untouched = p.untouched || p.kv.Annotations[v1alpha1.AnnotationSubscription] == ""
	grant, err := p.askBroker(ctx, group.owner)
	if err != nil {
		return outcome{}, err
	}
	id := vaultID{grant.SubscriptionID, group.name, p.azureName()}
	if group.subscription != "" && !strings.EqualFold(group.subscription, id.subscription) {
		return outcome{ready: subscriptionMismatch.because("Resource group %q is in subscription %.64q, but the credential from %s is for %s. Use a credential for the group's subscription.",
			group.name, group.subscription, grant.Token.Identity.GetSource(), id.subscription)}, p.unpin(ctx)
	}
	if held := p.kv.Annotations[v1alpha1.AnnotationResourceID]; held != "" && !parseVaultID(held).is(id) {
		return outcome{ready: resourceGroupMismatch.because("This object holds %.300q, but its owner and credential now lead to %s. Undo that or, if the vault was moved, remove the annotation %s.",
			held, id, v1alpha1.AnnotationResourceID)}, nil
	}
	p.status.ID = id.String()

	result, err := p.pursue(ctx, grant, id)
	failure, _ := errors.AsType[*azureError](err)
	if failure.definite() || result.ready.Reason == string(resourceGroupNotFound) {
		if err := p.unpin(ctx); err != nil {
			return outcome{}, err
		}
	}
	return result, err
}

// askBroker returns the object's credential, and keeps it until it is refused for
// a reason other than those that deleting a namespace brings about.
func (p *pass) askBroker(ctx context.Context, owner *brokerv1.Owner) (*kit.Azure, error) {
	grant, err := p.kit.AzureOwnedBy(ctx, p.kv, owner)
	failure, ok := errors.AsType[*client.Error](err)
	switch {
	case err == nil:
		p.lastGrant = grant
	case ok && failure.Refused() && failure.Reason != brokerv1.ReasonCredentialNotFound && failure.Reason != brokerv1.ReasonOwnerNotFound:
		p.lastGrant = nil
	}
	return grant, err
}

// unpin frees an object to be repointed or deleted, if it can have left nothing in Azure.
func (p *pass) unpin(ctx context.Context) error {
	var err error
	if p.untouched && p.kv.Annotations[v1alpha1.AnnotationResourceID] == "" {
		p.status.ID, err = "", p.kit.ForgetSubscription(ctx, p.kv)
	}
	p.unpinOwed = err != nil
	return err
}

func (p *pass) azureName() string { return cmp.Or(p.kv.Spec.AzureName, p.kv.Name) }

func (p *pass) goal(id vaultID, identity *brokerv1.Identity) goal {
	kv := p.kv.DeepCopy() // Patches overwrite p.kv.
	return goal{
		id:               id,
		location:         canonicalLocation(kv.Spec.Location),
		tags:             kv.Spec.Tags,
		properties:       kv.Spec.Properties,
		tenantID:         identity.GetTenantId(),
		owner:            ownerOf(p.options.ClusterName, kv.Namespace, kv.Name),
		held:             kv.Annotations[v1alpha1.AnnotationResourceID] != "",
		observeOnly:      p.policy() == policySkip,
		deleting:         kv.DeletionTimestamp != nil,
		globalCredential: identity.GetLastCredential() == "", // whichever level led to it
		allowAdopt:       p.namespace.Labels[v1alpha1.LabelAllowAdopt] == "true",
		allowPurge:       p.namespace.Labels[v1alpha1.LabelAllowPurge] == "true",
		takeOver:         kv.Annotations[v1alpha1.AnnotationTakeOver] == "true",
		confirmPurge:     kv.Annotations[v1alpha1.AnnotationConfirmPurge],
	}
}

// hold records that the object owns its vault. It takes no lock, because no other edit may undo it.
func (p *pass) hold(ctx context.Context, id vaultID) error {
	patch := kube.MergeFrom(p.kv.DeepCopy())
	metav1.SetMetaDataAnnotation(&p.kv.ObjectMeta, v1alpha1.AnnotationResourceID, id.String())
	return p.cached.Patch(ctx, p.kv, patch)
}

func (p *pass) setFinalizer(ctx context.Context, change func(kube.Object, string) bool) error {
	patch := kube.MergeFromWithOptions(p.kv.DeepCopy(), kube.MergeFromWithOptimisticLock{})
	if !change(p.kv, finalizer) {
		return nil
	}
	return p.cached.Patch(ctx, p.kv, patch)
}

// confirm checks with the API server that the object, its Namespace and its group are
// still as the cache showed them.
func (p *pass) confirm(ctx context.Context) error {
	var kv v1alpha1.KeyVault
	var namespace corev1.Namespace
	if err := errors.Join(
		p.apiServer.Get(ctx, kube.ObjectKeyFromObject(p.kv), &kv),
		p.apiServer.Get(ctx, kube.ObjectKeyFromObject(&p.namespace), &namespace),
	); err != nil {
		return err
	}
	if kv.ResourceVersion != p.kv.ResourceVersion || !sameNamespace(&namespace, &p.namespace) {
		return errOvertaken
	}
	if p.group == nil {
		return nil
	}
	group, err := p.findGroupIn(ctx, p.apiServer)
	if errors.Is(err, errNoGroup) || err == nil && !group.sameAs(p.group) {
		return errOvertaken
	}
	return err
}
