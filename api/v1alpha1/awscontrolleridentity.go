package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AWSClusterControllerIdentity lets namespaces use the broker's own AWS
// credentials. There is one, named "default", and it cannot be edited, except to
// write {} as {all: true}.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=credbroker
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:validation:XValidation:rule=`self.metadata.name == 'default'`,message=`there is only one controller identity: name it default`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type AWSClusterControllerIdentity struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule=`self == oldSelf || oldSelf != oldSelf || has(oldSelf.allowedNamespaces) && size(dyn(oldSelf.allowedNamespaces)) == 0 && self.?allowedNamespaces.?all.orValue(false)`,message=`the controller identity cannot be edited: delete it and create it again`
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
	// AllowedNamespaces may use this identity. Absent means none.
	// +optional
	// +nullable
	AllowedNamespaces *AllowedNamespaces `json:"allowedNamespaces,omitempty"`
}
