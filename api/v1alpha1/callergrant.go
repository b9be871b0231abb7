package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CallerGrant lets callers ask the broker for tokens. Nothing is allowed until a
// grant allows it, and one grant must cover the whole request.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=credbroker
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:printcolumn:name=Callers,type=string,JSONPath=`.spec.callers`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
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

// Kubernetes 1.29 drops optionalOldSelf, and then applies that rule only to edits. So the rule reads
// oldSelf with .?, which works whether or not it is optional.

// CallerGrantSpec says who may ask for what.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.callers), has(self.namespaces), has(self.azure), has(self.aws), has(self.awsRoleIdentities), has(self.awsSession), has(self.logins), has(self.loginsOnly), has(self.explainOnly), has(self.allowEnrollment), has(self.allowSTSEndpoint), has(self.allowEntraEndpoint), has(self.allowEntraAudience), has(self.allowStatus)].filter(set, set))`,message=`has a key that is blank, or is not one of callers, namespaces, azure, aws, awsRoleIdentities, awsSession, logins, loginsOnly, explainOnly, allowEnrollment, allowSTSEndpoint, allowEntraEndpoint, allowEntraAudience, allowStatus`
// +kubebuilder:validation:XValidation:rule=`has(self.explainOnly) || !has(oldSelf.explainOnly) || !oldSelf.explainOnly`,message=`explainOnly would be lost: to give tokens, write explainOnly: false`
// +kubebuilder:validation:XValidation:rule=`has(self.loginsOnly) || !has(oldSelf.loginsOnly) || !oldSelf.loginsOnly`,message=`loginsOnly would be lost: to give the tokens too, write loginsOnly: false`
// +kubebuilder:validation:XValidation:rule=`has(self.awsSession) || !has(oldSelf.awsSession) || (!has(oldSelf.awsSession.inlinePolicy) || oldSelf.awsSession.inlinePolicy == 'none') && (!has(oldSelf.awsSession.policyARNs) || oldSelf.awsSession.policyARNs == ['none']) && (!has(oldSelf.awsSession.durationSeconds) || oldSelf.awsSession.durationSeconds == 43200)`,message=`awsSession would be lost: first lift each of its fields, with inlinePolicy: none, policyARNs: [none] or durationSeconds: 43200`
// +kubebuilder:validation:XValidation:rule=`!(self.?aws.hasValue() && size(self.?awsRoleIdentities.orValue([])) > 0 && !self.?allowSTSEndpoint.orValue(false)) || oldSelf.?aws.hasValue() && size(oldSelf.?awsRoleIdentities.orValue([])) > 0 && !oldSelf.?allowSTSEndpoint.orValue(false)`,message=`aws allows every role, so awsRoleIdentities would limit nothing: remove aws`,optionalOldSelf=true
type CallerGrantSpec struct {
	// Callers are names as in client certificates: a URI SAN, a DNS SAN, or
	// "local:NAME" on a Unix socket. In a URI, "{namespace}" stands for one whole
	// path segment, equal to the target's namespace. The last segment may then be "*",
	// for any of that namespace's ServiceAccounts.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Pattern=`^([!-)+-z|~]+|[!-)+-z|~]+://[!-)+-z|~]*/\{namespace\}(/[!-)+-z|~]*)?(/\*)?)$`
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

	// AWSRoleIdentities names AWSClusterRoleIdentity objects that are allowed. It never
	// allows a role that is the source of another. Beside aws, which allows every role,
	// it needs allowSTSEndpoint, and applies only to that endpoint. In a name,
	// "{namespace}" stands for the target's namespace.
	// +optional
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*|([a-z0-9][-.a-z0-9]*)?\{namespace\}([-.a-z0-9]*[a-z0-9])?)$`
	AWSRoleIdentities []string `json:"awsRoleIdentities,omitempty"`

	// AWSSession narrows the sessions of the roles that this grant allows.
	// +optional
	// +nullable
	AWSSession *AWSSession `json:"awsSession,omitempty"`

	// Logins also allows these logins, with the credentials that the grant allows.
	// +optional
	Logins *LoginGrant `json:"logins,omitempty"`

	// LoginsOnly gives the logins, and never the token behind them.
	// +optional
	// +nullable
	LoginsOnly *bool `json:"loginsOnly,omitempty"`

	// ExplainOnly gives no tokens, but allows Explain, also on behalf of other
	// callers. It suits people on call.
	// +optional
	// +nullable
	ExplainOnly *bool `json:"explainOnly,omitempty"`

	// AllowEnrollment lets the callers get their certificates by enrollment, and makes
	// this grant count for such certificates. Whoever can run a pod as a caller's
	// ServiceAccount then has the grant.
	// +optional
	AllowEnrollment bool `json:"allowEnrollment,omitempty"`

	// AllowSTSEndpoint lets the callers' ServiceAccounts get the roles in
	// awsRoleIdentities from the broker's STS endpoint, each for its own namespace.
	// +optional
	AllowSTSEndpoint bool `json:"allowSTSEndpoint,omitempty"`

	// AllowEntraEndpoint lets the callers' ServiceAccounts get this grant's Azure tokens
	// from the broker's Entra endpoint, each for its own namespace. That endpoint never
	// gives the global credential.
	// +optional
	AllowEntraEndpoint bool `json:"allowEntraEndpoint,omitempty"`

	// AllowEntraAudience also accepts, on that endpoint, a token with Entra's own
	// audience, as Azure Service Operator sends. Such a token opens only the shared
	// identities that azure.allowIdentities names without "*", and the Secrets that are
	// workload identity for the token's ServiceAccount.
	// +optional
	AllowEntraAudience bool `json:"allowEntraAudience,omitempty"`

	// AllowStatus lets the callers see the state of the credentials that this grant
	// covers.
	// +optional
	AllowStatus bool `json:"allowStatus,omitempty"`
}

// GrantedNamespaces is every namespace, or the union of a list and a selector.
// +kubebuilder:validation:XValidation:rule=`!(has(self.all) && self.all && has(self.list) && size(self.list) > 0)`,message=`all cannot be combined with list: remove one`
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.all), has(self.list), has(self.selector)].filter(set, set))`,message=`has a key that is not one of all, list, selector: check its spelling and its indentation`
// +structType=atomic
type GrantedNamespaces struct {
	// All covers every namespace. It cannot be combined with list or selector.
	// +optional
	All bool `json:"all,omitempty"`

	// List names namespaces.
	// +optional
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	List []string `json:"list,omitempty"`

	// Selector matches namespaces by label. An empty selector matches none.
	// +optional
	Selector *NamespaceSelector `json:"selector,omitempty"`
}

// AzureGrant allows tokens for Azure Resource Manager from tenants' Secrets.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.allowGlobal), has(self.allowIdentities), has(self.scopes)].filter(set, set))`,message=`has a key that is not one of allowGlobal, allowIdentities, scopes: check its spelling and its indentation`
// +structType=atomic
type AzureGrant struct {
	// AllowGlobal also allows the global credential, however a request reaches it.
	// +optional
	AllowGlobal bool `json:"allowGlobal,omitempty"`

	// AllowIdentities also allows these AzureSharedIdentity objects, by name, or "*"
	// for all. In a name, "{namespace}" stands for the target's namespace.
	// +optional
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^(\*|[a-z0-9]([-.a-z0-9]*[a-z0-9])?|([a-z0-9][-.a-z0-9]*)?\{namespace\}([-.a-z0-9]*[a-z0-9])?)$`
	AllowIdentities []string `json:"allowIdentities,omitempty"`

	// Scopes are allowed besides Azure Resource Manager's, such as
	// "https://vault.azure.net/.default".
	// +optional
	// +kubebuilder:validation:items:MaxLength=512
	// +kubebuilder:validation:items:Pattern=`^[!-)+-~]+$`
	Scopes []string `json:"scopes,omitempty"`
}

// AWSGrant allows the sessions of every role that is not another identity's source.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.allowSources)].filter(set, set))`,message=`has a key that is not one of allowSources: check its spelling and its indentation`
// +structType=atomic
type AWSGrant struct {
	// AllowSources also allows these sources, each as "Kind/name", or "*" for all.
	// A source is static keys, the controller identity, or a role that another
	// identity starts from: whoever holds it can assume every role behind it.
	// +optional
	// +kubebuilder:validation:items:Pattern=`^(\*|AWSCluster(Controller|Static|Role)Identity/[a-z0-9]([-.a-z0-9]*[a-z0-9])?)$`
	AllowSources []string `json:"allowSources,omitempty"`
}

// LoginGrant lists what the callers may log in to. In an entry, "{namespace}" stands for the
// target's namespace.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.registries), has(self.clusters), has(self.databases)].filter(set, set))`,message=`has a key that is not one of registries, clusters, databases: check its spelling and its indentation`
// +structType=atomic
type LoginGrant struct {
	// Registries are the hosts of ECR or ACR registries.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=512
	// +kubebuilder:validation:items:Pattern=`^[!-)+-~]+$`
	Registries []string `json:"registries,omitempty"`

	// Clusters are the names of EKS or AKS clusters.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=512
	// +kubebuilder:validation:items:Pattern=`^[!-)+-~]+$`
	Clusters []string `json:"clusters,omitempty"`

	// Databases are RDS databases, each as USER@HOST:PORT.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=512
	// +kubebuilder:validation:items:Pattern=`^[!-)+-~]+$`
	Databases []string `json:"databases,omitempty"`
}
