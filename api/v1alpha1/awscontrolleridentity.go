package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AWSClusterControllerIdentity lets namespaces use the broker's own AWS
// credentials. There is one, named "default", and it cannot be edited.
// +kubebuilder:object:root=true
type AWSClusterControllerIdentity struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AWSClusterControllerIdentitySpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// AWSClusterControllerIdentityList is a list of AWSClusterControllerIdentity objects.
// +kubebuilder:object:root=true
type AWSClusterControllerIdentityList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AWSClusterControllerIdentity `json:"items"`
}

// AWSClusterControllerIdentitySpec says who may use the broker's credentials.
type AWSClusterControllerIdentitySpec struct {
	// AllowedNamespaces may use this identity. Absent means none, and {} means all.
	// +optional
	// +nullable
	AllowedNamespaces *AllowedNamespaces `json:"allowedNamespaces,omitempty"`
}
