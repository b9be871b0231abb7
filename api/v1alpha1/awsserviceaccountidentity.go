package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AWSServiceAccountIdentity is an IAM role, assumed with the token of a
// ServiceAccount. Only its own namespace can use it, so tenants may create it.
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=credbroker
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name=Role,type=string,JSONPath=`.spec.roleARN`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type AWSServiceAccountIdentity struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AWSServiceAccountIdentitySpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// AWSServiceAccountIdentityList is a list of AWSServiceAccountIdentity objects.
// +kubebuilder:object:root=true
type AWSServiceAccountIdentityList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AWSServiceAccountIdentity `json:"items"`
}

// AWSServiceAccountIdentitySpec holds the parameters of
// sts:AssumeRoleWithWebIdentity.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.roleARN), has(self.sessionName), has(self.durationSeconds), has(self.inlinePolicy), has(self.policyARNs), has(self.serviceAccountName), has(self.audiences), has(self.expirationSeconds)].filter(set, set))`,message=`has a key that is blank, or is not one of roleARN, sessionName, durationSeconds, inlinePolicy, policyARNs, serviceAccountName, audiences, expirationSeconds`
type AWSServiceAccountIdentitySpec struct {
	AWSRoleSpec `json:",inline"`

	// ServiceAccountName defaults to the identity's name. It must be one of the
	// broker's --federation-service-accounts.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// Audiences default to sts.amazonaws.com. Each must be one of the broker's
	// --aws-audiences.
	// +optional
	// +kubebuilder:validation:items:MinLength=1
	Audiences []string `json:"audiences,omitempty"`

	// ExpirationSeconds is the life of the ServiceAccount's token, from 600 to
	// 86400. It is used once and never handed out, so it defaults to 600.
	// +optional
	// +kubebuilder:validation:Minimum=600
	// +kubebuilder:validation:Maximum=86400
	ExpirationSeconds int32 `json:"expirationSeconds,omitempty"`
}
