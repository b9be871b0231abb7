package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AWSCluster has the fields of Cluster API's kind that concern its identity.
type AWSCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Region      string       `json:"region"`
		AccountID   string       `json:"accountID,omitempty"`
		IdentityRef *IdentityRef `json:"identityRef,omitempty"`
	} `json:"spec"`

	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
		AccountID  string             `json:"accountID,omitempty"`
		CallerARN  string             `json:"callerARN,omitempty"`
	} `json:"status,omitzero"`
}

// IdentityRef names an AWS identity.
type IdentityRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// DeepCopyObject implements runtime.Object.
func (c *AWSCluster) DeepCopyObject() runtime.Object {
	out := *c
	out.ObjectMeta, out.Status.Conditions = *c.DeepCopy(), slices.Clone(c.Status.Conditions)
	if ref := c.Spec.IdentityRef; ref != nil {
		out.Spec.IdentityRef = new(*ref)
	}
	return &out
}

// AWSClusterList is a list of AWSCluster objects.
type AWSClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []AWSCluster `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (l *AWSClusterList) DeepCopyObject() runtime.Object {
	out := &AWSClusterList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		out.Items = append(out.Items, *item.DeepCopyObject().(*AWSCluster))
	}
	return out
}

func newScheme() *runtime.Scheme {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "example.credbroker.dev", Version: "v1alpha1"}
	scheme.AddKnownTypes(version, &AWSCluster{}, &AWSClusterList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}
