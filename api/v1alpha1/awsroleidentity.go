package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AWSClusterRoleIdentity is an IAM role, assumed with another identity.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=credbroker
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name=Role,type=string,JSONPath=`.spec.roleARN`
// +kubebuilder:printcolumn:name=Source,type=string,JSONPath=`.spec.sourceIdentityRef.name`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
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
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([true, has(self.roleARN), has(self.sessionName), has(self.durationSeconds), has(self.inlinePolicy), has(self.policyARNs), has(self.externalID), has(self.sourceIdentityRef), has(self.tags), has(self.transitiveTags), has(self.sourceIdentity)].filter(set, set))`,message=`has a key that is blank, or is not one of allowedNamespaces, roleARN, sessionName, durationSeconds, inlinePolicy, policyARNs, externalID, sourceIdentityRef, tags, transitiveTags, sourceIdentity`
// +kubebuilder:validation:XValidation:rule=`!has(self.allowedNamespaces) || size(dyn(self.allowedNamespaces)) > 0 || has(oldSelf.allowedNamespaces) && size(dyn(oldSelf.allowedNamespaces)) == 0`,message=`allowedNamespaces would become {}, which admits every namespace: for none, write list: []; for all, write all: true`
// +kubebuilder:validation:XValidation:rule=`has(self.sourceIdentityRef) || !has(oldSelf.sourceIdentityRef) || oldSelf.sourceIdentityRef.kind == 'AWSClusterControllerIdentity'`,message=`sourceIdentityRef would be lost: to use the controller identity, name it`
// +kubebuilder:validation:XValidation:rule=`!has(oldSelf.tags) || oldSelf.tags.all(k, oldSelf.tags[k] in ["", 'none'] || has(self.tags) && k in self.tags && self.tags[k] != "")`,message=`a tag would be lost: to remove one, first give it the value none`
type AWSClusterRoleIdentitySpec struct {
	// AllowedNamespaces may use this identity. Absent means none.
	// Every source up the chain must admit the namespace too.
	// +optional
	// +nullable
	AllowedNamespaces *AllowedNamespaces `json:"allowedNamespaces,omitempty"`

	AWSRoleSpec `json:",inline"`

	// ExternalID is the value that the role's trust policy expects.
	// +optional
	// +kubebuilder:validation:MaxLength=1224
	// +kubebuilder:validation:Pattern=`^([\w+=,.@:/-]{2,})?$`
	ExternalID string `json:"externalID,omitempty"`

	// SourceIdentityRef is the cluster-scoped identity that assumes the role. It
	// defaults to the controller identity.
	// +optional
	// +nullable
	SourceIdentityRef *AWSIdentityReference `json:"sourceIdentityRef,omitempty"`

	// Tags are session tags. The trust policy must allow sts:TagSession. In a value,
	// "{namespace}" stands for the target's namespace.
	// +optional
	// +nullable
	// +kubebuilder:validation:MaxProperties=50
	// +kubebuilder:validation:XValidation:rule=`self.all(k, k.matches(r'^[\pL\pZ\pN_.:/=+@-]{1,128}$') && !k.matches('^(?i)aws:'))`,message=`a key is 1 to 128 letters, digits, spaces or _.:/=+@-, and does not start with aws:`
	// +mapType=atomic
	Tags map[string]string `json:"tags,omitempty"`

	// TransitiveTags are the keys of the tags that pass on down a chain.
	// +optional
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=128
	TransitiveTags []string `json:"transitiveTags,omitempty"`

	// SourceIdentity is recorded in CloudTrail. The trust policy must allow
	// sts:SetSourceIdentity. "{namespace}" stands for the target's namespace.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^([\w+=,.@-]{2,64}|[\w+=,.@-]{0,62}(\{namespace\}[\w+=,.@-]{0,62})+)?$`
	SourceIdentity string `json:"sourceIdentity,omitempty"`
}

// AWSRoleSpec holds the parameters that every way of assuming a role shares. A field
// that narrows the session cannot be null, and an edit cannot just leave it out.
// +kubebuilder:validation:XValidation:rule=`has(self.inlinePolicy) || !has(oldSelf.inlinePolicy) || oldSelf.inlinePolicy == 'none'`,message=`inlinePolicy would be lost: to remove the policy, write inlinePolicy: none`
// +kubebuilder:validation:XValidation:rule=`has(self.policyARNs) || !has(oldSelf.policyARNs) || size(oldSelf.policyARNs) == 0`,message=`policyARNs would be lost: to remove the policies, write policyARNs: []`
// +kubebuilder:validation:XValidation:rule=`has(self.durationSeconds) || !has(oldSelf.durationSeconds) || oldSelf.durationSeconds >= 3600`,message=`durationSeconds would be lost: for longer sessions, write 3600`
type AWSRoleSpec struct {
	// RoleARN is the role to assume.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^arn:aws(-cn|-us-gov|-eusc|-iso|-iso-[bef])?:iam::\d{12}:role/([!-~]{1,510}/)?[\w+=,.@-]{1,64}$')`,message=`write arn:aws:iam::ACCOUNT:role/NAME, with a 12-digit account`
	RoleARN string `json:"roleARN"`

	// SessionName defaults to "credbroker-" and the identity's name, cut to fit.
	// "{namespace}" stands for the target's namespace.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^([\w+=,.@-]{2,64}|[\w+=,.@-]{0,62}(\{namespace\}[\w+=,.@-]{0,62})+)?$`
	SessionName string `json:"sessionName,omitempty"`

	// DurationSeconds is a session's life, from 900 to 43200. It defaults to 3600,
	// which is also the most that STS allows when the source is itself a role.
	// +optional
	// +nullable
	// +kubebuilder:validation:Minimum=900
	// +kubebuilder:validation:Maximum=43200
	DurationSeconds int32 `json:"durationSeconds,omitempty"`

	// InlinePolicy is a JSON policy that narrows the session, or "none".
	// +optional
	// +nullable
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule=`self == 'none' || self.matches(r'^(?s)\s*\{.*\}\s*$')`,message=`write a policy document in JSON, or none`
	InlinePolicy string `json:"inlinePolicy,omitempty"`

	// PolicyARNs are managed policies that narrow the session.
	// +optional
	// +nullable
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=2048
	// +kubebuilder:validation:items:Pattern=`^arn:[a-z-]+:iam::(aws|\d{12}):policy/[!-~]+$`
	PolicyARNs []string `json:"policyARNs,omitzero"`
}

// NoInlinePolicy is the InlinePolicy that says that there is none.
const NoInlinePolicy = "none"

// AWSIdentityReference names an AWS identity.
type AWSIdentityReference struct {
	// Kind is the identity's kind.
	// +kubebuilder:validation:Enum=AWSClusterControllerIdentity;AWSClusterStaticIdentity;AWSClusterRoleIdentity
	Kind string `json:"kind"`

	// Name is the identity's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
}
