package v1alpha1

// A stored selector whose terms are of the wrong type cannot be read in CEL, and so differs from
// itself. That is what oldSelf != oldSelf tests, here and on the controller identity.

// NamespaceSelector matches namespaces by label, as Kubernetes's selectors do, except that
// one with no term matches none. An unknown key or a null is stored, and makes the object
// invalid. An edit cannot leave fewer terms, as a patch with a null would.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`oldSelf != oldSelf || [(has(self.matchLabels) ? size(dyn(self.matchLabels)) : 0) + (has(self.matchExpressions) ? size(self.matchExpressions) : 0)].all(terms, terms == 0 || terms >= (has(oldSelf.matchLabels) ? size(dyn(oldSelf.matchLabels)) : 0) + (has(oldSelf.matchExpressions) ? size(oldSelf.matchExpressions) : 0))`,message=`would lose a term, as it does when a value is blank: to match more on purpose, put the expression {key: kubernetes.io/metadata.name, operator: Exists} in its place`
// +structType=atomic
type NamespaceSelector struct {
	// MatchLabels are labels that a namespace must have, with their values.
	// +optional
	// +nullable
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	MatchLabels map[string]string `json:"matchLabels,omitempty"`

	// MatchExpressions are requirements that a namespace must meet.
	// +optional
	// +nullable
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty"`
}

// LabelRequirement is a condition on one label.
// +kubebuilder:pruning:PreserveUnknownFields
type LabelRequirement struct {
	// Key is the label's key.
	// +optional
	Key string `json:"key"`

	// Operator is In, NotIn, Exists or DoesNotExist.
	// +optional
	Operator string `json:"operator"`

	// Values are those for In or NotIn.
	// +optional
	Values []string `json:"values,omitempty"`
}
