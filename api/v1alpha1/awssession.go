package v1alpha1

// AWSSession narrows the last AssumeRole of a chain, for the callers of one grant. A field cannot be
// null or empty, and an edit cannot just leave it out. In a policy, "{namespace}" stands for the
// target's namespace.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:MinProperties=1
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.inlinePolicy), has(self.policyARNs), has(self.durationSeconds)].filter(set, set))`,message=`has a key that is blank, or is not one of inlinePolicy, policyARNs, durationSeconds`
// +kubebuilder:validation:XValidation:rule=`has(self.inlinePolicy) || !has(oldSelf.inlinePolicy) || oldSelf.inlinePolicy == 'none'`,message=`inlinePolicy would be lost: to remove the policy, write inlinePolicy: none`
// +kubebuilder:validation:XValidation:rule=`has(self.policyARNs) || !has(oldSelf.policyARNs) || oldSelf.policyARNs == ['none']`,message=`policyARNs would be lost: to remove the policies, write policyARNs: [none]`
// +kubebuilder:validation:XValidation:rule=`has(self.durationSeconds) || !has(oldSelf.durationSeconds) || oldSelf.durationSeconds == 43200`,message=`durationSeconds would be lost: for the role's own duration, write 43200`
type AWSSession struct {
	// InlinePolicy is a JSON session policy, or "none".
	// +optional
	// +nullable
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule=`self == 'none' || self.matches(r'^(?s)\s*\{.*\}\s*$')`,message=`write a policy document in JSON, or none`
	InlinePolicy string `json:"inlinePolicy,omitempty"`

	// PolicyARNs are managed session policies, or only "none".
	// +optional
	// +nullable
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=2048
	// +kubebuilder:validation:items:Pattern=`^(none|arn:[a-z-]+:iam::(aws|\d{12}):policy/[!-~]+)$`
	PolicyARNs []string `json:"policyARNs,omitzero"`

	// DurationSeconds is the longest that a session lasts. It never lengthens one.
	// +optional
	// +nullable
	// +kubebuilder:validation:Minimum=900
	// +kubebuilder:validation:Maximum=43200
	DurationSeconds int32 `json:"durationSeconds,omitempty"`
}
