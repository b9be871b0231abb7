package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Status says whether the broker can use an identity or a grant. It is written only
// under --write-status. Serving reads only the condition JumpRole.
type Status struct {
	// Conditions holds Ready, which is True when the object is valid and all that
	// it refers to exists. It does not say that the cloud accepts the credential.
	// A role also has JumpRole once another has been assumed with it.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
