package kit

import (
	"context"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/azurecred"
	"github.com/credbroker/credbroker/internal/misplaced"
)

// Azure holds the three arguments of an ARM client's constructor, for one reconcile.
type Azure struct {
	SubscriptionID string
	Credential     azcore.TokenCredential
	Options        *arm.ClientOptions // the caller's to change

	// Token is the ARM token that Credential starts with. Its Identity says whose it is.
	Token *client.Token
}

// Azure returns the object's Azure credential. Unless it names one, its resource
// group is found through its controller or, if it has none, its only owner.
func (k *Kit) Azure(ctx context.Context, object kube.Object) (*Azure, error) {
	owners, owner := object.GetOwnerReferences(), metav1.GetControllerOfNoCopy(object)
	_, named := object.GetAnnotations()[v1alpha1.AnnotationCredentialFrom]
	switch {
	case named || len(owners) == 0:
		return k.AzureOwnedBy(ctx, object, nil)
	case len(owners) == 1:
		owner = &owners[0]
	case owner == nil:
		return nil, invalidCredential(object, "has several owners and none is its controller, so its resource group is unclear: mark one with controller: true")
	}
	return k.AzureOwnedBy(ctx, object, &brokerv1.Owner{ApiVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name})
}

func invalidCredential(object kube.Object, problem string) error {
	const reason = brokerv1.ReasonCredentialInvalid
	return &client.Error{Code: reason.Code(), Reason: reason, Message: object.GetName() + " " + problem}
}

// AzureOwnedBy is Azure for a kind that names its owner in its spec. A nil owner
// means that it has none, whatever its owner references say.
func (k *Kit) AzureOwnedBy(ctx context.Context, object kube.Object, owner *brokerv1.Owner) (*Azure, error) {
	if err := misplaced.Check(object, v1alpha1.AnnotationCredentialFrom); err != nil {
		return nil, invalidCredential(object, err.Error())
	}
	annotations := object.GetAnnotations()
	azure := &brokerv1.AzureTarget{
		Owner:          owner,
		SubscriptionId: annotations[v1alpha1.AnnotationSubscription],
		LastCredential: annotations[v1alpha1.AnnotationLastCredential],
		Deleting:       object.GetDeletionTimestamp() != nil,
	}
	if name, ok := annotations[v1alpha1.AnnotationCredentialFrom]; ok {
		azure.CredentialFrom = &name
	}
	// A new object's Secret may have been applied together with it.
	target := &brokerv1.Target{Cloud: &brokerv1.Target_Azure{Azure: azure}, ConsistentRead: azure.GetSubscriptionId() == ""}
	// ARM clients always ask for CAE, so this shares their entry in the broker's cache.
	reply, err := k.request(ctx, object, target, &brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{EnableCae: true}})
	if err != nil {
		return nil, err
	}

	identity := reply.token.Identity
	if err := k.annotate(ctx, object, map[string]string{
		v1alpha1.AnnotationSubscription:   identity.GetSubscriptionId(),
		v1alpha1.AnnotationLastCredential: identity.GetLastCredential(),
	}); err != nil {
		return nil, err
	}
	k.recordEvent(object, identity.GetSource())

	azure.SubscriptionId, azure.LastCredential = identity.GetSubscriptionId(), identity.GetLastCredential()
	return &Azure{
		SubscriptionID: identity.GetSubscriptionId(),
		Credential:     preloadedCredential{reply, azurecred.New(k.broker, target)},
		Options:        azurecred.ClientOptions(reply.config),
		Token:          reply.token,
	}, nil
}

// ForgetSubscription removes an object's recorded subscription, so that the object can use another
// subscription. Call it only if the object certainly has nothing in Azure, such as when its
// creation was refused.
func (k *Kit) ForgetSubscription(ctx context.Context, object kube.Object) error {
	return k.annotate(ctx, object, map[string]string{v1alpha1.AnnotationSubscription: ""})
}

// preloadedCredential answers ARM clients with the token that the kit fetched, so
// that they act as the identity that was recorded.
type preloadedCredential struct {
	first brokerReply
	later azcore.TokenCredential
}

func (c preloadedCredential) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, armScope := c.first.token, c.first.config.GetAzure().GetArmAudience()+"/.default"
	if !slices.Equal(options.Scopes, []string{armScope}) || options.TenantID != "" {
		return c.later.GetToken(ctx, options)
	}
	if options.Claims != "" || !time.Now().Before(token.RefreshAt) {
		options.Scopes = nil // as the kit asked, so that both have the same fallback token
		return c.later.GetToken(ctx, options)
	}
	return azcore.AccessToken{Token: token.Reveal().GetAzure().GetAccessToken(), ExpiresOn: token.RefreshAt, RefreshOn: token.RefreshAt}, nil
}
