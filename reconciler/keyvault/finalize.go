package keyvault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

// abandonAfter is how long a terminating namespace's credential must stay lost before its vault is left behind.
const abandonAfter = 5 * time.Minute

// finalize soft-deletes the vault if the object may, and removes the finalizer.
func (r *reconciliation) finalize(ctx context.Context) (outcome, error) {
	owned := r.kv.Annotations[v1alpha1.AnnotationResourceID]
	neverWrote := owned == "" && r.kv.Annotations[v1alpha1.AnnotationSubscription] == ""
	if neverWrote || r.policy() != policyManage || !controllerutil.ContainsFinalizer(r.kv, finalizer) {
		return r.removeFinalizer(ctx)
	}
	if removing, err := r.crdIsBeingDeleted(ctx); err != nil {
		return outcome{}, err
	} else if removing {
		log.FromContext(ctx).Info("left the vault in Azure, since the CRD is being deleted", "vault", r.status.ID)
		return r.removeFinalizer(ctx)
	}
	terminating := r.namespace.DeletionTimestamp != nil
	group, err := r.findGroup(ctx)
	switch {
	case errors.Is(err, errNoGroup), terminating && apierrors.IsForbidden(err): // Deleting a namespace deletes the reconciler's Role in it.
		// Name the owner even though it is gone: the broker then uses the object's recorded credential. If
		// the request named no owner, the broker would use the namespace's credential.
		group.owner = ownerFor(ourGroupKind, r.kv.Spec.Owner.Name)
	case err != nil:
		return outcome{}, err
	}
	// The owner may be gone or changed, so the recorded IDs take precedence.
	id := vault.ID{Subscription: r.kv.Annotations[v1alpha1.AnnotationSubscription], Group: group.name, Name: r.azureName()}
	for _, record := range []string{r.status.ID, owned} {
		if recorded := vault.ParseID(record); strings.EqualFold(recorded.Name, id.Name) {
			id = recorded
		}
	}
	if !groupName.MatchString(id.Group) {
		return r.abandon(ctx, id, errNoGroup)
	}

	lostAt := r.state.credentialLostAt
	r.state.credentialLostAt = time.Time{} // The wait for abandonAfter restarts unless the credential is still lost.
	credential, err := r.getCredential(ctx, group.owner)
	failure, fromBroker := errors.AsType[*client.Error](err)
	// A create can take effect late, so Azure is read again even if it last showed no vault. That read
	// is skipped only if the broker refuses the credential.
	if fromBroker && failure.Refused() && owned == "" && r.state.nothingInAzure {
		return r.removeFinalizer(ctx)
	}
	if terminating && fromBroker && r.lostWithNamespace(ctx, failure.Reason) {
		r.state.credentialLostAt = cmp.Or(lostAt, time.Now())
		credential = r.state.fallbackCredential()
		if credential != nil {
			err = nil
		} else if time.Since(r.state.credentialLostAt) >= abandonAfter {
			return r.abandon(ctx, id, err)
		}
	}
	if err != nil {
		return outcome{}, err
	}
	if !strings.EqualFold(id.Subscription, credential.SubscriptionID) {
		return outcome{ready: vault.SubscriptionMismatch.Because("The vault is in subscription %.64q, but the credential from %s is for %s. Restore the credential, or set %s=%s.",
			id.Subscription, credential.Token.Identity.GetSource(), credential.SubscriptionID, v1alpha1.AnnotationReconcilePolicy, policyDetach)}, nil
	}

	result, err := r.syncVault(ctx, credential, id)
	if result.ready.Reason != string(vault.Succeeded) {
		return result, err
	}
	log.FromContext(ctx).Info("finished with the vault", "vault", id.String(), "message", result.ready.Message)
	return r.removeFinalizer(ctx)
}

// crdIsBeingDeleted tells the removal of the product from the deletion of one object. The API
// server marks a CRD before it deletes the CRD's objects, so the answer is never too early.
func (r *reconciliation) crdIsBeingDeleted(ctx context.Context) (bool, error) {
	const name = "keyvaults.credbroker.dev"
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	if err := r.apiServer.Get(ctx, kube.ObjectKey{Name: name}, crd); err != nil {
		return false, fmt.Errorf("no vault is deleted until the reconciler can get the CRD %s: %w", name, err)
	}
	return crd.DeletionTimestamp != nil, nil
}

// lostWithNamespace reports whether the namespace's deletion explains the broker's error: either
// the Secret is gone, or the Role that lets the broker read the Secret is gone.
func (r *reconciliation) lostWithNamespace(ctx context.Context, reason brokerv1.Reason) bool {
	if reason != brokerv1.ReasonNotSynced {
		return reason == brokerv1.ReasonCredentialNotFound
	}
	// NOT_SYNCED can also mean that the broker is starting or stale. The broker's Role and the
	// reconciler's Role are deleted together, so a forbidden read here shows that the Roles are gone.
	return apierrors.IsForbidden(r.apiServer.Get(ctx, kube.ObjectKeyFromObject(r.kv), &v1alpha1.AzureResourceGroup{}))
}

func (r *reconciliation) removeFinalizer(ctx context.Context) (outcome, error) {
	err := kube.IgnoreNotFound(r.setFinalizer(ctx, controllerutil.RemoveFinalizer))
	return outcome{released: err == nil}, err
}

func (r *reconciliation) abandon(ctx context.Context, id vault.ID, why error) (outcome, error) {
	result, err := r.removeFinalizer(ctx)
	if result.released {
		abandonedTotal.Inc()
		log.FromContext(ctx).Error(why, "removed the finalizer without deleting the vault", "vault", id.String())
	}
	return result, err
}

// fallbackCredential returns the last credential that the broker gave for the object, while its token lasts.
func (s *objectState) fallbackCredential() *kit.Azure {
	if s.lastCredential == nil || time.Until(s.lastCredential.Token.ExpiresAt) < callTimeout {
		return nil
	}
	credential := *s.lastCredential
	credential.Credential, credential.Options = lastToken{credential.Token}, credential.Options.Clone()
	credential.Options.AuxiliaryTenants = nil // There are no tokens for other Entra tenants.
	return &credential
}

type lastToken struct{ token *client.Token }

func (t lastToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: t.token.Reveal().GetAzure().GetAccessToken(), ExpiresOn: t.token.ExpiresAt}, nil
}
