package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CallerGrant lets callers ask the broker for tokens. Nothing is allowed until a
// grant allows it, and one grant must cover the whole request.
// +kubebuilder:object:root=true
type CallerGrant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CallerGrantSpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// CallerGrantList is a list of CallerGrant objects.
// +kubebuilder:object:root=true
type CallerGrantList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []CallerGrant `json:"items"`
}

// CallerGrantSpec says who may ask for what.
type CallerGrantSpec struct {
	// Callers are names as in client certificates: a URI SAN, a DNS SAN, or
	// "local:NAME" on a Unix socket. In a URI, "{namespace}" stands for one whole
	// path segment, equal to the target's namespace.
	Callers []string `json:"callers"`

	// Namespaces are those that the callers may act for. Empty means none.
	// +optional
	Namespaces GrantedNamespaces `json:"namespaces,omitzero"`

	// Azure allows Azure tokens. Absent means none.
	// +optional
	Azure *AzureGrant `json:"azure,omitempty"`

	// AWS allows AWS credentials. Absent means none.
	// +optional
	AWS *AWSGrant `json:"aws,omitempty"`

	// ExplainOnly gives no tokens, but allows Explain, also on behalf of other
	// callers. It suits people on call.
	// +optional
	ExplainOnly bool `json:"explainOnly,omitempty"`
}

// GrantedNamespaces is every namespace, or the union of a list and a selector.
type GrantedNamespaces struct {
	// All covers every namespace. It cannot be combined with list or selector.
	// +optional
	All bool `json:"all,omitempty"`

	// List names namespaces.
	// +optional
	List []string `json:"list,omitempty"`

	// Selector matches namespaces by label. An empty selector matches none.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// AzureGrant allows tokens for Azure Resource Manager from tenants' Secrets.
type AzureGrant struct {
	// AllowGlobal also allows the global credential, however a request reaches it.
	// +optional
	AllowGlobal bool `json:"allowGlobal,omitempty"`

	// Scopes are allowed besides Azure Resource Manager's, such as
	// "https://vault.azure.net/.default".
	// +optional
	Scopes []string `json:"scopes,omitempty"`
}

// AWSGrant allows the sessions of roles that no other identity builds on.
type AWSGrant struct {
	// AllowSources also allows these sources, each as "Kind/name", or "*" for all.
	// A source is static keys, the controller identity, or a role that another
	// identity starts from: whoever holds it can assume every role behind it.
	// +optional
	AllowSources []string `json:"allowSources,omitempty"`
}
