package keyvault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/throttle"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

// A reconciliation is one reconcile of one object. It finds the vault's ID and
// credential, and leaves the calls to Azure to a vaultSync.
type reconciliation struct {
	*reconciler
	*object
	state *objectState
}

func (r *reconciliation) run(ctx context.Context) (outcome, error) {
	if err := r.client.Get(ctx, kube.ObjectKey{Name: r.kv.Namespace}, &r.namespace); err != nil {
		return outcome{}, err
	}
	switch policy, problem := r.policy(), r.misplacedPolicy(); {
	case problem != "":
		return outcome{ready: vault.InvalidReconcilePolicy.Because("%s", problem)}, nil
	case !slices.Contains(policies, policy):
		return outcome{ready: vault.InvalidReconcilePolicy.Because("The annotation %s is %.64q. Set it to %s, %s or %s.",
			v1alpha1.AnnotationReconcilePolicy, policy, policyManage, policySkip, policyDetach)}, nil
	case r.kv.DeletionTimestamp != nil:
		return r.finalize(ctx)
	default:
		return r.maintain(ctx)
	}
}

// maintain works towards a live vault that matches the spec.
func (r *reconciliation) maintain(ctx context.Context) (outcome, error) {
	if problem := exceededLimit(&r.properties); problem != "" {
		return outcome{ready: vault.LimitExceeded.Because("%s", problem)}, nil
	}
	if err := r.setFinalizer(ctx, controllerutil.AddFinalizer); err != nil {
		return outcome{}, err
	}
	group, err := r.readInputs(ctx)
	if errors.Is(err, errNoGroup) {
		return outcome{ready: vault.WaitingForOwner.Because("There is no AzureResourceGroup or ResourceGroup %s in this namespace.", r.kv.Spec.Owner.Name)}, nil
	} else if err != nil {
		return outcome{}, err
	}
	if !groupName.MatchString(group.name) {
		return outcome{ready: vault.ResourceGroupNotFound.Because("Azure allows no resource group to be named %.100q. Correct the owner.", group.name)}, nil
	}
	r.group = &group
	return r.maintainInGroup(ctx, group)
}

// readInputs reads the ConfigMaps and the group that the spec names. If the namespace's limit
// interrupts that, the next reconcile goes on from there.
func (r *reconciliation) readInputs(ctx context.Context) (found group, err error) {
	if r.policy() != policySkip {
		err = r.readConfigMaps(ctx, &r.state.configValues)
	}
	if err == nil {
		found, err = r.findGroup(ctx)
	}
	if !errors.Is(err, throttle.ErrReadLater) {
		r.state.configValues = configValues{}
	}
	return found, err
}

func (r *reconciliation) maintainInGroup(ctx context.Context, group group) (outcome, error) {
	if r.state.forgetSubscriptionPending { // Otherwise the broker would refuse a credential for another subscription.
		if err := r.forgetSubscription(ctx); err != nil {
			return outcome{}, err
		}
	}
	if r.kv.Annotations[v1alpha1.AnnotationSubscription] == "" {
		r.state.nothingInAzure = true
	}
	credential, err := r.getCredential(ctx, group.owner)
	if err != nil {
		return outcome{}, err
	}
	if identity := credential.Token.Identity; !group.agreesWith(identity) {
		return r.state.staleOutcome(fmt.Sprintf("The broker chose %s, but the group's credential-from is %.100q. Check that the broker is up, and reads the same group.",
			identity.GetSource(), group.credential)), nil
	}
	id := vault.ID{Subscription: credential.SubscriptionID, Group: group.name, Name: r.azureName()}
	if group.subscription != "" && !strings.EqualFold(group.subscription, id.Subscription) {
		return outcome{ready: vault.SubscriptionMismatch.Because("Resource group %q is in subscription %.64q, but the credential from %s is for %s. Use a credential for the group's subscription.",
			group.name, group.subscription, credential.Token.Identity.GetSource(), id.Subscription)}, r.forgetSubscription(ctx)
	}
	if owned := r.kv.Annotations[v1alpha1.AnnotationResourceID]; owned != "" && !vault.ParseID(owned).Is(id) {
		return outcome{ready: vault.ResourceGroupMismatch.Because("This object owns %.300q, but its owner and credential now lead to %s. Undo that or, if the vault was moved, remove the annotation %s.",
			owned, id, v1alpha1.AnnotationResourceID)}, nil
	}
	r.status.ID = id.String()

	result, err := r.syncVault(ctx, credential, id)
	failure, _ := errors.AsType[*azureError](err)
	if failure.definite() || result.ready.Reason == string(vault.ResourceGroupNotFound) {
		if err := r.forgetSubscription(ctx); err != nil {
			return outcome{}, err
		}
	}
	return result, err
}

// getCredential asks the broker, and remembers the credential. A refusal clears the remembered
// credential, unless deleting the namespace could have caused that refusal.
func (r *reconciliation) getCredential(ctx context.Context, owner *brokerv1.Owner) (*kit.Azure, error) {
	credential, err := r.kit.AzureOwnedBy(ctx, r.kv, owner)
	failure, ok := errors.AsType[*client.Error](err)
	switch {
	case err == nil:
		r.state.lastCredential = credential
	case ok && failure.Refused() && failure.Reason != brokerv1.ReasonCredentialNotFound && failure.Reason != brokerv1.ReasonOwnerNotFound:
		r.state.lastCredential = nil
	}
	return credential, err
}

// forgetSubscription removes the recorded subscription if the object cannot have left anything in
// Azure. The object can then use another credential, or be deleted with no credential.
func (r *reconciliation) forgetSubscription(ctx context.Context) error {
	var err error
	if r.state.nothingInAzure && r.kv.Annotations[v1alpha1.AnnotationResourceID] == "" {
		r.status.ID = ""
		err = r.kit.ForgetSubscription(ctx, r.kv)
	}
	r.state.forgetSubscriptionPending = err != nil
	return err
}

// syncVault works on the vault if it is this object's turn, and otherwise says when to try again.
func (r *reconciliation) syncVault(ctx context.Context, credential *kit.Azure, id vault.ID) (outcome, error) {
	if delay := time.Until(r.state.notBefore); delay > 0 {
		return outcome{after: delay}, nil
	}
	budget := r.budgets.For(r.kv.Namespace, credential.Token.Identity, credential.Options.Cloud.Services[cloud.ResourceManager].Audience)
	if delay := r.state.azureTurn.Delay(budget, r.expectsWrite()); delay > 0 {
		// Only a change that waits for long is worth a status write.
		if delay < 10*time.Second || readyOf(r.kv).ObservedGeneration == r.generation {
			return outcome{after: delay}, nil
		}
		return outcome{after: delay, ready: vault.Queued.Because("Waiting for a turn within Azure's rate limit.")}, nil
	}
	// Two objects for one vault must not both find it absent. Any tenant can name any vault, so
	// namespaces wait in order, each with one worker at most.
	lock := id.Key()
	leave, ok := r.vaultLocks.TryAcquire(r.kv.Namespace + lock)
	if !ok {
		return outcome{after: r.state.busy.Next(0)}, nil
	}
	defer leave()
	release, err := r.vaultLocks.Acquire(ctx, lock)
	if err != nil {
		return outcome{}, err
	}
	defer release()
	var minRetry time.Duration
	if budget.LowOnReads() {
		minRetry = 5 * time.Second
	}

	g := r.goal(id, credential.Token)
	az, err := newAzure(credential, r.options.HTTPClient, budget, id, g.Location)
	if err != nil {
		return outcome{}, err
	}
	s := &vaultSync{object: r.object, state: r.state, events: r.events, recoveries: r.recoveries, azure: az, goal: g}
	ready, err := s.run(ctx)
	if err == nil && ready.Reason == string(vault.NameUnavailable) && s.nameIsTakenElsewhere() {
		err = r.forgetSubscription(ctx)
	}
	return outcome{ready: ready, minRetry: minRetry}, err
}

func (r *reconciliation) policy() string {
	if policy, ok := r.writtenPolicy(); ok {
		return policy
	}
	return r.options.DefaultReconcilePolicy
}

func (r *reconciliation) goal(id vault.ID, token *client.Token) vault.Goal {
	kv := r.kv
	written, _ := r.writtenPolicy()
	g := vault.Goal{
		ID:               id,
		Location:         vault.CanonicalLocation(kv.Spec.Location),
		Tags:             kv.Spec.Tags,
		Properties:       r.properties,
		TenantID:         tenantGUID(token),
		Owner:            vault.Owner(r.clusterName, kv.Namespace, kv.Name),
		EverOwned:        kv.Annotations[v1alpha1.AnnotationResourceID] != "",
		ObserveOnly:      r.policy() == policySkip,
		Deleting:         kv.DeletionTimestamp != nil,
		SharedCredential: token.Identity.GetShared(),
		AllowAdopt:       r.namespace.Labels[v1alpha1.LabelAllowAdopt] == "true",
		AllowPurge:       r.namespace.Labels[v1alpha1.LabelAllowPurge] == "true",
		Adopt:            kv.Annotations[v1alpha1.AnnotationAdopt] == "true",
		TakeOver:         kv.Annotations[v1alpha1.AnnotationTakeOver] == "true",
		DeleteAdopted:    written == policyManage,
		NullPolicyField:  appliedNull(kv, policyFields),
		ConfirmPurge:     kv.Annotations[v1alpha1.AnnotationConfirmPurge],
	}
	if !g.EverOwned { // Otherwise a create may be the first step of a recovery.
		g.NullField = appliedNull(kv, limitingFields)
	}
	// In a cluster with a name, that tag may be another cluster's, so it gives no more than a tenant could adopt.
	if r.options.ClusterName == "" || !g.SharedCredential || g.AllowAdopt {
		g.FormerOwner = vault.Owner(vault.UnnamedCluster, kv.Namespace, kv.Name)
	}
	return g
}

// expectsWrite guesses whether this reconcile needs ARM's write limit, or only its read limit.
func (r *reconciliation) expectsWrite() bool {
	ready := readyOf(r.kv)
	applied := ready.Status == metav1.ConditionTrue || ready.Reason == string(vault.Reconciling) || ready.Reason == string(vault.Purging)
	return r.policy() != policySkip && (!applied || ready.ObservedGeneration != r.generation)
}
