package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AzureResourceGroup names a resource group that exists in Azure. Its
// serviceoperator.azure.com/credential-from annotation chooses the credential of
// the resources that it owns. It creates and deletes nothing.
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=credbroker
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name=AzureName,type=string,JSONPath=`.spec.azureName`
// +kubebuilder:printcolumn:name=Credential,type=string,JSONPath=`.metadata.annotations.serviceoperator\.azure\.com/credential-from`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type AzureResourceGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec AzureResourceGroupSpec `json:"spec,omitzero"`
}

// AzureResourceGroupSpec locates the group.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.azureName)].filter(set, set))`,message=`has a key other than azureName`
type AzureResourceGroupSpec struct {
	// AzureName is the group's name in Azure. It defaults to the object's name.
	// +optional
	// +kubebuilder:validation:MaxLength=90
	// +kubebuilder:validation:Pattern=`^[\pL\pN_().-]*[\pL\pN_()-]$`
	AzureName string `json:"azureName,omitempty"`
}

// AzureResourceGroupList is a list of AzureResourceGroup objects.
// +kubebuilder:object:root=true
type AzureResourceGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AzureResourceGroup `json:"items"`
}
