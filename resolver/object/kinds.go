package object

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/lastapplied"
)

// CAPAGroup is the API group of Cluster API Provider AWS's identities.
const CAPAGroup = "infrastructure.cluster.x-k8s.io"

// ClusterIdentityKinds are the cluster-scoped AWS identities, ours or CAPA's.
var ClusterIdentityKinds = []string{
	v1alpha1.KindAWSClusterControllerIdentity,
	v1alpha1.KindAWSClusterStaticIdentity,
	v1alpha1.KindAWSClusterRoleIdentity,
}

// resourceGroupKinds are the kinds at which a chain of owner references ends.
var resourceGroupKinds = []schema.GroupKind{
	{Group: v1alpha1.GroupVersion.Group, Kind: v1alpha1.KindAzureResourceGroup},
	{Group: "resources.azure.com", Kind: "ResourceGroup"},
}

// Kinds says which objects a Reader reads.
type Kinds struct {
	// CAPA reads Cluster API Provider AWS's three identity kinds in place of ours.
	CAPA bool
	// CAPASecretNamespace holds the Secrets of CAPA's static identities. Empty
	// means "capa-system".
	CAPASecretNamespace string
	// AzureOwners are the kinds of the owners between a resource and its resource
	// group. AzureResourceGroup and ASO's ResourceGroup are added if it has neither.
	AzureOwners []schema.GroupKind
	// SecretNames, if there are any, are with NamespaceSecretName the only Secrets that are read
	// outside BrokerNamespace.
	SecretNames     []string
	BrokerNamespace string
	// KeepManifests keeps what a report needs and a request does not, including KeyVault objects.
	KeepManifests bool
}

// Validate rejects kinds that cannot work.
func (k Kinds) Validate() error {
	if ns := k.CAPASecretNamespace; ns != "" && !IsNamespaceName(ns) {
		return fmt.Errorf("--aws-secret-namespace: %q is not a namespace's name", ns)
	}
	for _, gk := range k.AzureOwners {
		if gk.Kind == "" || !IsObjectName(gk.Group) || slices.Contains(k.Resources(), gk) {
			return fmt.Errorf("--azure-owner-kinds: %q cannot be an owner: write Kind.group, as in ResourceGroup.resources.azure.com", gk)
		}
	}
	return k.validateSecretNames()
}

// Owners returns the kinds to pass to NewOwner.
func (k Kinds) Owners() []schema.GroupKind {
	switch {
	case len(k.AzureOwners) == 0:
		return resourceGroupKinds
	case slices.Contains(k.AzureOwners, resourceGroupKinds[0]) || slices.Contains(k.AzureOwners, resourceGroupKinds[1]):
		return k.AzureOwners
	}
	return slices.Concat(k.AzureOwners, resourceGroupKinds) // A chain of owners must end in a resource group.
}

// Resources returns the kinds to pass to NewResource.
func (k Kinds) Resources() []schema.GroupKind {
	ours := v1alpha1.GroupVersion.Group
	identities := ours
	if k.CAPA {
		identities = CAPAGroup
	}
	kinds := []schema.GroupKind{
		{Group: ours, Kind: v1alpha1.KindCallerGrant},
		{Group: ours, Kind: v1alpha1.KindAzureSharedIdentity},
		{Group: ours, Kind: v1alpha1.KindAWSServiceAccountIdentity},
	}
	for _, kind := range ClusterIdentityKinds {
		kinds = append(kinds, schema.GroupKind{Group: identities, Kind: kind})
	}
	return kinds
}

// IsClusterScoped reports whether a kind that the broker reads has no namespace.
func IsClusterScoped(kind string) bool {
	return kind == KindNamespace || kind == v1alpha1.KindCallerGrant || kind == v1alpha1.KindAzureSharedIdentity ||
		slices.Contains(ClusterIdentityKinds, kind)
}

// NewResource parses a grant or an identity from its spec, as decoded from
// JSON. It does not change spec.
func (k Kinds) NewResource(kind string, meta metav1.Object, spec any) *Object {
	o := newObject(kind, meta)
	spec = lastapplied.Spec(meta, spec)
	if k.CAPA && slices.Contains(ClusterIdentityKinds, kind) {
		spec = fromCAPA(spec, cmp.Or(k.CAPASecretNamespace, "capa-system"))
	}
	switch kind {
	case v1alpha1.KindCallerGrant:
		parseGrant(o, spec)
	case v1alpha1.KindAzureSharedIdentity:
		parseAzureIdentity(o, spec)
	case v1alpha1.KindAWSClusterControllerIdentity:
		parseControllerIdentity(o, spec)
	case v1alpha1.KindAWSClusterStaticIdentity:
		parseStaticIdentity(o, spec)
	case v1alpha1.KindAWSClusterRoleIdentity:
		parseRoleIdentity(o, spec)
	case v1alpha1.KindAWSServiceAccountIdentity:
		parseServiceAccountIdentity(o, spec)
	}
	return o
}
