package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AWSClusterStaticIdentity is an access key kept in a Secret.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=credbroker
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name=Secret,type=string,JSONPath=`.spec.secretRef.name`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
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
// +kubebuilder:validation:XValidation:rule=`!has(self.allowedNamespaces) || size(dyn(self.allowedNamespaces)) > 0 || has(oldSelf.allowedNamespaces) && size(dyn(oldSelf.allowedNamespaces)) == 0`,message=`allowedNamespaces would become {}, which admits every namespace: for none, write list: []; for all, write all: true`
type AWSClusterStaticIdentitySpec struct {
	// AllowedNamespaces may use this identity. Absent means none.
	// +optional
	// +nullable
	AllowedNamespaces *AllowedNamespaces `json:"allowedNamespaces,omitempty"`

	// SecretRef is a Secret with AccessKeyID, SecretAccessKey and, optionally,
	// SessionToken.
	SecretRef SecretReference `json:"secretRef"`

	// Partition is the one that the keys belong to, such as aws-cn. It defaults to
	// that of the broker's region.
	// +optional
	// +kubebuilder:validation:Enum=aws;aws-cn;aws-us-gov;aws-eusc;aws-iso;aws-iso-b;aws-iso-e;aws-iso-f
	Partition string `json:"partition,omitempty"`
}

// SecretReference names a Secret.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.name), has(self.__namespace__)].filter(set, set))`,message=`has a key that is blank, or is not one of name, namespace`
// +kubebuilder:validation:XValidation:rule=`has(self.__namespace__) && self.__namespace__ != "" || !has(oldSelf.__namespace__) || oldSelf.__namespace__ == ""`,message=`namespace would be lost: write the namespace of the Secret, also if it is that of the broker`
type SecretReference struct {
	// Name is the Secret's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`

	// Namespace defaults to the broker's.
	// +optional
	// +nullable
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$`
	Namespace string `json:"namespace,omitempty"`
}
