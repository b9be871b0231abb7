package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AWSClusterRoleIdentity is an IAM role, assumed with another identity.
// +kubebuilder:object:root=true
type AWSClusterRoleIdentity struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AWSClusterRoleIdentitySpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// AWSClusterRoleIdentityList is a list of AWSClusterRoleIdentity objects.
// +kubebuilder:object:root=true
type AWSClusterRoleIdentityList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AWSClusterRoleIdentity `json:"items"`
}

// AWSClusterRoleIdentitySpec holds the parameters of sts:AssumeRole.
type AWSClusterRoleIdentitySpec struct {
	// AllowedNamespaces may use this identity. Absent means none, and {} means all.
	// Every source up the chain must admit the namespace too.
	// +optional
	// +nullable
	AllowedNamespaces *AllowedNamespaces `json:"allowedNamespaces,omitempty"`

	AWSRoleSpec `json:",inline"`

	// ExternalID is the value that the role's trust policy expects.
	// +optional
	ExternalID string `json:"externalID,omitempty"`

	// SourceIdentityRef is the cluster-scoped identity that assumes the role. It
	// defaults to the controller identity.
	// +optional
	SourceIdentityRef *AWSIdentityReference `json:"sourceIdentityRef,omitempty"`

	// Tags are session tags. The trust policy must allow sts:TagSession.
	// +optional
	Tags map[string]string `json:"tags,omitempty"`

	// TransitiveTags are the keys of the tags that pass on down a chain.
	// +optional
	TransitiveTags []string `json:"transitiveTags,omitempty"`

	// SourceIdentity is recorded in CloudTrail. The trust policy must allow
	// sts:SetSourceIdentity.
	// +optional
	SourceIdentity string `json:"sourceIdentity,omitempty"`
}

// AWSRoleSpec holds the parameters that every way of assuming a role shares.
type AWSRoleSpec struct {
	// RoleARN is the role to assume.
	RoleARN string `json:"roleARN"`

	// SessionName defaults to "credbroker-" and the identity's name, cut to fit.
	// +optional
	SessionName string `json:"sessionName,omitempty"`

	// DurationSeconds is a session's life, from 900 to 43200. It defaults to 3600,
	// which is also the most that STS allows when the source is itself a role.
	// +optional
	DurationSeconds int32 `json:"durationSeconds,omitempty"`

	// InlinePolicy is a JSON policy that narrows the session.
	// +optional
	InlinePolicy string `json:"inlinePolicy,omitempty"`

	// PolicyARNs are managed policies that narrow the session.
	// +optional
	PolicyARNs []string `json:"policyARNs,omitempty"`
}

// AWSIdentityReference names an AWS identity.
type AWSIdentityReference struct {
	// Kind is the identity's kind.
	Kind string `json:"kind"`

	// Name is the identity's name.
	Name string `json:"name"`
}
