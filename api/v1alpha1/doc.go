// Package v1alpha1 holds the Kubernetes types of credbroker.dev/v1alpha1.
//
// An API server drops unknown keys, and only some clients notice. Where that could
// broaden access, as with a misspelt inlinePolicy or explainOnly, the schema keeps
// them. A rule that counts the keys then refuses the object where it can, and the
// broker treats any that is stored as invalid. Maps for which {} has a meaning are
// atomic, since server-side apply would otherwise turn an emptied one into null.
//
// +kubebuilder:object:generate=true
// +groupName=credbroker.dev
package v1alpha1
