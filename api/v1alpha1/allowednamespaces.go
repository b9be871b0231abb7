package v1alpha1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AllowedNamespaces says which namespaces may use an identity. Absent means
// none, and exactly {} means all. Otherwise it is the union of list and selector,
// where an empty one adds nothing. An unknown key is stored, and makes the identity
// invalid: dropping it could leave {}, or a selector with a term missing. An edit
// cannot turn anything else into {}, which is what kubectl apply sends for a list
// whose last item was deleted.
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) > 0 || size(dyn(oldSelf)) == 0`,message=`would become {}, which admits every namespace: for none, write list: []; for all, remove allowedNamespaces first`
// +kubebuilder:pruning:PreserveUnknownFields
// +structType=atomic
type AllowedNamespaces struct {
	// List names namespaces.
	// +optional
	// +nullable
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	List []string `json:"list,omitzero"`

	// Selector matches namespaces by label, with matchLabels and matchExpressions.
	// An empty selector matches none.
	// +optional
	// +nullable
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// UnmarshalJSON reads {"list": null} and its like as an empty list, so that a Go
// program that reads an identity and writes it back cannot widen "none" to {}.
func (a *AllowedNamespaces) UnmarshalJSON(data []byte) error {
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(data, &keys); err != nil {
		return err
	}
	type plain AllowedNamespaces
	*a = AllowedNamespaces{}
	if err := json.Unmarshal(data, (*plain)(a)); err != nil {
		return err
	}
	if len(keys) > 0 && a.List == nil && a.Selector == nil {
		a.List = []string{}
	}
	return nil
}
