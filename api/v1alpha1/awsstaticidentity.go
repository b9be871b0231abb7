package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AWSClusterStaticIdentity is an access key kept in a Secret.
// +kubebuilder:object:root=true
type AWSClusterStaticIdentity struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AWSClusterStaticIdentitySpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// AWSClusterStaticIdentityList is a list of AWSClusterStaticIdentity objects.
// +kubebuilder:object:root=true
type AWSClusterStaticIdentityList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AWSClusterStaticIdentity `json:"items"`
}

// AWSClusterStaticIdentitySpec locates the keys and says who may use them.
type AWSClusterStaticIdentitySpec struct {
	// AllowedNamespaces may use this identity. Absent means none, and {} means all.
	// +optional
	// +nullable
	AllowedNamespaces *AllowedNamespaces `json:"allowedNamespaces,omitempty"`

	// SecretRef is a Secret with AccessKeyID, SecretAccessKey and, optionally,
	// SessionToken.
	SecretRef SecretReference `json:"secretRef"`
}

// SecretReference names a Secret.
type SecretReference struct {
	// Name is the Secret's name.
	Name string `json:"name"`

	// Namespace defaults to the broker's.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}
