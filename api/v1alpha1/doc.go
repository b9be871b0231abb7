// Package v1alpha1 holds the Kubernetes types of credbroker.dev/v1alpha1.
//
// +kubebuilder:object:generate=true
// +groupName=credbroker.dev
package v1alpha1
