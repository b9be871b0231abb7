package keyvault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/kubecache"
)

var (
	ourGroupKind = v1alpha1.GroupVersion.WithKind(v1alpha1.KindAzureResourceGroup)
	asoGroupKind = schema.GroupVersionKind{Group: "resources.azure.com", Version: "v1api20200601", Kind: "ResourceGroup"}

	errNoGroup = errors.New("its resource group's object does not exist")

	// groupName is Azure's rule. The name goes into URLs, where the SDK would resolve "..".
	groupName = regexp.MustCompile(`^[-_.()\pL\pM\pN]{0,89}[-_()\pL\pM\pN]$`)
)

// A group is the resource group that spec.owner leads to.
type group struct {
	name         string          // in Azure
	subscription string          // empty if only the credential says
	owner        *brokerv1.Owner // nil for an armId
	credential   string          // its credential-from annotation
}

func (g *group) sameAs(other *group) bool {
	return g.name == other.name && g.subscription == other.subscription && g.credential == other.credential
}

// agreesWith reports whether the broker chose identity from the same credential-from as g has.
// The broker has its own watch of the group, which may be behind or ahead.
func (g *group) agreesWith(identity *brokerv1.Identity) bool {
	switch identity.GetLevel() {
	case brokerv1.Level_LEVEL_RESOURCE:
		return true
	case brokerv1.Level_LEVEL_RESOURCE_GROUP: // Only Source names the global Secret.
		return g.credential == cmp.Or(identity.GetLastCredential(), path.Base(identity.GetSource()))
	default:
		return g.credential == ""
	}
}

// storedASOGroupKind returns the version in which ASO stores its groups, if the CRD has it.
// Reading any other needs ASO's conversion webhook, which may be down.
func storedASOGroupKind(mapper meta.RESTMapper) (schema.GroupVersionKind, error) {
	mapping, err := mapper.RESTMapping(asoGroupKind.GroupKind(), asoGroupKind.Version+"storage", asoGroupKind.Version)
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	return mapping.GroupVersionKind, nil
}

// findGroup returns errNoGroup if the owner is certainly absent.
func (o *object) findGroup(ctx context.Context) (group, error) {
	return o.findGroupIn(ctx, o.cluster.client, o.cluster.inputs) // It may have been applied a moment ago.
}

// findGroupIn looks for a group of our own kind in each reader, and then for ASO's in the last.
func (o *object) findGroupIn(ctx context.Context, readers ...kube.Reader) (group, error) {
	if id := o.kv.Spec.Owner.ARMID; id != "" {
		return group{subscription: segment(id, 2), name: segment(id, 4)}, nil
	}
	key := kube.ObjectKey{Namespace: o.kv.Namespace, Name: o.kv.Spec.Owner.Name}

	for _, from := range readers {
		var ours v1alpha1.AzureResourceGroup
		if err := from.Get(ctx, key, &ours); err == nil {
			return groupOf(ourGroupKind, &ours, ours.Spec.AzureName), nil
		} else if !apierrors.IsNotFound(err) {
			return group{}, fmt.Errorf("reading AzureResourceGroup %s: %w", key.Name, err)
		}
	}

	var theirs unstructured.Unstructured
	kind, err := storedASOGroupKind(o.cluster.client.RESTMapper())
	if err == nil {
		theirs.SetGroupVersionKind(kind)
		err = readers[len(readers)-1].Get(ctx, key, &theirs)
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return group{}, errNoGroup
	} else if err != nil {
		return group{}, fmt.Errorf("reading ResourceGroup %s: %w", key.Name, err)
	}
	azureName, _, _ := unstructured.NestedString(theirs.Object, "spec", "azureName")
	id, _, _ := unstructured.NestedString(theirs.Object, "status", "id")
	found := groupOf(asoGroupKind, &theirs, azureName)
	found.subscription = cmp.Or(segment(id, 2), found.subscription)
	return found, nil
}

func groupOf(kind schema.GroupVersionKind, object kube.Object, azureName string) group {
	annotations := object.GetAnnotations()
	return group{
		name:         cmp.Or(azureName, object.GetName()),
		subscription: cmp.Or(segment(annotations[v1alpha1.AnnotationResourceID], 2), annotations[v1alpha1.AnnotationSubscription]),
		owner:        ownerFor(kind, object.GetName()),
		credential:   kubecache.Truncate(annotations[v1alpha1.AnnotationCredentialFrom]),
	}
}

func ownerFor(kind schema.GroupVersionKind, name string) *brokerv1.Owner {
	return &brokerv1.Owner{ApiVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: name}
}

// segment returns a part of "/subscriptions/S/resourceGroups/G", in which S is the second and G the fourth.
func segment(id string, n int) string {
	if parts := strings.Split(id, "/"); n < len(parts) {
		return parts[n]
	}
	return ""
}
