package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AzureSharedIdentity is one Entra identity for many namespaces. A tenant's Secret
// names it in AZURE_SHARED_IDENTITY. Its namespaces share one token, and so all of
// its rights in Azure.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=credbroker
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name=Client,type=string,JSONPath=`.spec.clientID`
// +kubebuilder:printcolumn:name=Secret,type=string,JSONPath=`.spec.secretRef.name`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type AzureSharedIdentity struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AzureSharedIdentitySpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// AzureSharedIdentityList is a list of AzureSharedIdentity objects.
// +kubebuilder:object:root=true
type AzureSharedIdentityList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AzureSharedIdentity `json:"items"`
}

// AzureSharedIdentitySpec names the identity and says who may use it.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([true, has(self.tenantID), has(self.clientID), has(self.additionalTenants), has(self.secretRef)].filter(set, set))`,message=`has a key that is blank, or is not one of allowedNamespaces, tenantID, clientID, additionalTenants, secretRef`
// +kubebuilder:validation:XValidation:rule=`!has(self.allowedNamespaces) || size(dyn(self.allowedNamespaces)) > 0 || has(oldSelf.allowedNamespaces) && size(dyn(oldSelf.allowedNamespaces)) == 0`,message=`allowedNamespaces would become {}, which admits every namespace: for none, write list: []; for all, write all: true`
type AzureSharedIdentitySpec struct {
	// AllowedNamespaces may use this identity. Absent means none.
	// +optional
	// +nullable
	AllowedNamespaces *AllowedNamespaces `json:"allowedNamespaces,omitempty"`

	// TenantID is the identity's Entra tenant, as a GUID or a domain.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[-a-zA-Z0-9]+(\.[-a-zA-Z0-9]+)+)$`
	TenantID string `json:"tenantID"`

	// ClientID is that of the application or the managed identity.
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`
	ClientID string `json:"clientID"`

	// AdditionalTenants are the other Entra tenants that a request may name.
	// +optional
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[-a-zA-Z0-9]+(\.[-a-zA-Z0-9]+)+)$`
	AdditionalTenants []string `json:"additionalTenants,omitempty"`

	// SecretRef is a Secret with AZURE_CLIENT_SECRET or AZURE_CLIENT_CERTIFICATE, and
	// without AZURE_CLIENT_ID. Absent means that the identity has a federated
	// credential for the broker's own ServiceAccount.
	// +optional
	// +nullable
	SecretRef *SecretReference `json:"secretRef,omitempty"`
}
