package v1alpha1

import "encoding/json"

// AllowedNamespaces says which namespaces may use an identity: all, or the union of
// list and selector, where an empty one adds nothing. Absent means none. Exactly {}
// means all too, but only a new identity can have it, since a patch with a null
// leaves the same. An unknown key is stored, and makes the identity invalid.
// +kubebuilder:pruning:PreserveUnknownFields
// +structType=atomic
type AllowedNamespaces struct {
	// All admits every namespace. It cannot be combined with list or selector.
	// +optional
	// +nullable
	All bool `json:"all,omitempty"`

	// List names namespaces.
	// +optional
	// +nullable
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	List []string `json:"list,omitzero"`

	// Selector matches namespaces by label. An empty selector matches none.
	// +optional
	// +nullable
	Selector *NamespaceSelector `json:"selector,omitempty"`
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
	if len(keys) > 0 && !a.All && a.List == nil && a.Selector == nil {
		a.List = []string{}
	}
	return nil
}
