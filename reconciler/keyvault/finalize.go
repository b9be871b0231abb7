package keyvault

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
)

// abandonAfter is how long a terminating namespace is held up for a credential that will not come back.
const abandonAfter = 5 * time.Minute

// finalize soft-deletes the vault if it is ours, and lets the object go.
func (p *pass) finalize(ctx context.Context) (outcome, error) {
	held := p.kv.Annotations[v1alpha1.AnnotationResourceID]
	neverWrote := held == "" && p.kv.Annotations[v1alpha1.AnnotationSubscription] == ""
	if neverWrote || p.policy() != policyManage || !controllerutil.ContainsFinalizer(p.kv, finalizer) {
		return p.release(ctx)
	}
	group, err := p.findGroup(ctx)
	if err != nil && !errors.Is(err, errNoGroup) {
		return outcome{}, err
	}
	// The owner may be gone or repointed, so the records come first.
	id := vaultID{p.kv.Annotations[v1alpha1.AnnotationSubscription], group.name, p.azureName()}
	for _, record := range []string{p.status.ID, held} {
		if recorded := parseVaultID(record); strings.EqualFold(recorded.name, id.name) {
			id = recorded
		}
	}
	if !groupName.MatchString(id.group) {
		return p.abandon(ctx, id, errNoGroup)
	}

	grant, err := p.askBroker(ctx, group.owner)
	failure, fromBroker := errors.AsType[*client.Error](err)
	// A create can land late, so an object that last saw no vault still looks, if it may.
	if fromBroker && failure.Refused() && held == "" && p.untouched {
		return p.release(ctx)
	}
	if fromBroker && failure.Reason == brokerv1.ReasonCredentialNotFound && p.namespace.DeletionTimestamp != nil {
		if grant = p.standIn(); grant != nil {
			err = nil
		} else if time.Since(p.kv.DeletionTimestamp.Time) >= abandonAfter {
			return p.abandon(ctx, id, err)
		}
	}
	if err != nil {
		return outcome{}, err
	}
	if !strings.EqualFold(id.subscription, grant.SubscriptionID) {
		return outcome{ready: subscriptionMismatch.because("The vault is in subscription %.64q, but the credential from %s is for %s. Restore the credential, or set %s=%s.",
			id.subscription, grant.Token.Identity.GetSource(), grant.SubscriptionID, v1alpha1.AnnotationReconcilePolicy, policyDetach)}, nil
	}

	result, err := p.pursue(ctx, grant, id)
	if result.ready.Reason != string(succeeded) {
		return result, err
	}
	return p.release(ctx)
}

func (p *pass) release(ctx context.Context) (outcome, error) {
	err := kube.IgnoreNotFound(p.setFinalizer(ctx, controllerutil.RemoveFinalizer))
	return outcome{gone: err == nil}, err
}

func (p *pass) abandon(ctx context.Context, id vaultID, why error) (outcome, error) {
	result, err := p.release(ctx)
	if result.gone {
		abandonedTotal.Inc()
		log.FromContext(ctx).Error(why, "let the object go without deleting its vault", "vault", id.String())
	}
	return result, err
}

// standIn returns the last credential that the broker gave for the object, while its token lasts.
func (p *pass) standIn() *kit.Azure {
	if p.lastGrant == nil || time.Until(p.lastGrant.Token.ExpiresAt) < callTimeout {
		return nil
	}
	grant := *p.lastGrant
	grant.Credential, grant.Options = lastToken{grant.Token}, grant.Options.Clone()
	grant.Options.AuxiliaryTenants = nil // There are no tokens for them.
	return &grant
}

type lastToken struct{ token *client.Token }

func (t lastToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: t.token.Reveal().GetAzure().GetAccessToken(), ExpiresOn: t.token.ExpiresAt}, nil
}
