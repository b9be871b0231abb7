package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KeyVault is an Azure Key Vault that "credbroker keyvault" manages.
// Deleting the object soft-deletes a vault that it created, and never purges it.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Severity,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].severity`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="has(self.spec.azureName) || (size(self.metadata.name) >= 3 && size(self.metadata.name) <= 24 && self.metadata.name.matches('^[a-z](-?[a-z0-9])+$'))",message="metadata.name is not a vault name (3 to 24 letters, digits and single hyphens, starting with a letter): change it or set spec.azureName"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.azureName) ? self.spec.azureName : self.metadata.name) == (has(oldSelf.spec.azureName) ? oldSelf.spec.azureName : oldSelf.metadata.name)",message="spec.azureName is immutable"
type KeyVault struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec KeyVaultSpec `json:"spec"`
	// +optional
	Status KeyVaultStatus `json:"status,omitzero"`
}

// KeyVaultSpec has the fields of Azure Service Operator's Vault.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.azureName), has(self.location), has(self.owner), has(self.tags), has(self.properties)].filter(set, set))`,message=`has a key that is not one of azureName, location, owner, tags, properties`
type KeyVaultSpec struct {
	// AzureName is the vault's name, which is unique worldwide: letters, digits
	// and single hyphens, starting with a letter. It defaults to the object's name.
	// +kubebuilder:validation:MinLength=3
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Pattern=`^[a-zA-Z](-?[a-zA-Z0-9])+$`
	// +optional
	AzureName string `json:"azureName,omitempty"`

	// Location is an Azure region, such as "westus" or "West US".
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[a-zA-Z][a-zA-Z0-9 ]*$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="spec.location is immutable"
	Location string `json:"location"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="spec.owner is immutable"
	Owner KeyVaultOwner `json:"owner"`

	// Tags replace the tags of a vault that the object created, and are added to those of
	// any other. The reconciler adds two of its own, or three under createOrPurge.
	// +kubebuilder:validation:MaxProperties=48
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.matches('^(?i)credbroker[.]dev-'))",message="tags that start with credbroker.dev- belong to the reconciler"
	// +kubebuilder:validation:XValidation:rule=`self.all(k, k.matches(r'^[^<>%&\\?/]+$'))`,message="a tag's name cannot be empty or hold a slash, a backslash or any of < > % & ?"
	// +kubebuilder:validation:XValidation:rule="self.all(k, size(self[k]) <= 256)",message="a tag's value can have at most 256 characters"
	// +optional
	Tags map[string]string `json:"tags,omitempty"`

	Properties KeyVaultProperties `json:"properties"`
}

// KeyVaultOwner is the resource group that holds the vault.
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.armId)",message="set exactly one of name and armId"
type KeyVaultOwner struct {
	// Name is an AzureResourceGroup in the same namespace or, failing that, Azure
	// Service Operator's ResourceGroup.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +optional
	Name string `json:"name,omitempty"`

	// ARMID is the group's ID. It must be in the credential's subscription.
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+$`
	// +optional
	ARMID string `json:"armId,omitempty"`
}

// KeyVaultStatus is what the reconciler last saw.
type KeyVaultStatus struct {
	// Conditions holds Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []Condition `json:"conditions,omitempty"`

	// ID is where in Azure the vault is, or would be.
	// +optional
	ID string `json:"id,omitempty"`

	// VaultURI is the address of the vault's secrets, while it is live.
	// +optional
	VaultURI string `json:"vaultUri,omitempty"`

	// Origin is Created if the live vault's tags prove that this object created it, and
	// otherwise Adopted. By default, deleting the object leaves an adopted vault in Azure.
	// +optional
	Origin KeyVaultOrigin `json:"origin,omitempty"`

	// DeletedVault is the soft-deleted vault that holds the name, if there is one.
	// +optional
	DeletedVault *DeletedVault `json:"deletedVault,omitempty"`

	// RecoveryStartedAt is when Azure was asked to recover the vault, until it is live. For five
	// minutes from then, nothing is created in its place.
	// +optional
	RecoveryStartedAt metav1.Time `json:"recoveryStartedAt,omitzero"`
}

// KeyVaultOrigin says how an object came to own its vault.
type KeyVaultOrigin string

// The origins.
const (
	OriginCreated KeyVaultOrigin = "Created"
	OriginAdopted KeyVaultOrigin = "Adopted"
)

// DeletedVault is Azure's record of a soft-deleted vault.
type DeletedVault struct {
	// ID is where the vault was.
	ID string `json:"id"`
	// DeletionDate is the value that credbroker.dev/confirm-purge must have.
	// +optional
	DeletionDate metav1.Time `json:"deletionDate,omitzero"`
	// ScheduledPurgeDate is when Azure will free the name by itself.
	// +optional
	ScheduledPurgeDate metav1.Time `json:"scheduledPurgeDate,omitzero"`
	// PurgeStartedAt is when Azure accepted the reconciler's request to purge it.
	// +optional
	PurgeStartedAt metav1.Time `json:"purgeStartedAt,omitzero"`
}

// Condition is a standard condition with Azure Service Operator's severity.
type Condition struct {
	metav1.Condition `json:",inline"`

	// Severity is set unless the status is True.
	// +optional
	Severity Severity `json:"severity,omitempty"`
}

// Severity says who must act for a condition to become True.
// +kubebuilder:validation:Enum=Info;Warning;Error
type Severity string

// The severities.
const (
	SeverityInfo    Severity = "Info"    // work is under way
	SeverityWarning Severity = "Warning" // something is absent or failing, and is tried again
	SeverityError   Severity = "Error"   // it needs a person
)

// KeyVaultList is a list of KeyVault objects.
// +kubebuilder:object:root=true
type KeyVaultList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KeyVault `json:"items"`
}
