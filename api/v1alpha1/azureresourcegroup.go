package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AzureResourceGroup names a resource group that exists in Azure. Its
// serviceoperator.azure.com/credential-from annotation chooses the credential of
// the resources that it owns. It creates and deletes nothing.
// +kubebuilder:object:root=true
type AzureResourceGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec AzureResourceGroupSpec `json:"spec,omitzero"`
}

// AzureResourceGroupSpec locates the group.
type AzureResourceGroupSpec struct {
	// AzureName is the group's name in Azure. It defaults to the object's name.
	// +optional
	AzureName string `json:"azureName,omitempty"`
}

// AzureResourceGroupList is a list of AzureResourceGroup objects.
// +kubebuilder:object:root=true
type AzureResourceGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AzureResourceGroup `json:"items"`
}
