package v1alpha1

// CreateMode says what to do when the vault is not live.
// +kubebuilder:validation:Enum=default;recover;createOrRecover;createOrPurge;purgeThenCreate
type CreateMode string

// The create modes.
const (
	// CreateModeDefault creates the vault, and stops at a soft-deleted one.
	CreateModeDefault CreateMode = "default"
	// CreateModeRecover recovers a soft-deleted vault, and never creates one.
	CreateModeRecover CreateMode = "recover"
	// CreateModeCreateOrRecover does whichever of the two is possible.
	CreateModeCreateOrRecover CreateMode = "createOrRecover"
	// CreateModeCreateOrPurge destroys a soft-deleted predecessor, if the guards
	// allow it, and creates an empty vault. It is not for production.
	CreateModeCreateOrPurge CreateMode = "createOrPurge"
	// CreateModePurgeThenCreate is Azure Service Operator's name for CreateModeCreateOrPurge.
	CreateModePurgeThenCreate CreateMode = "purgeThenCreate"
)

// KeyVaultProperties are a vault's settings. One that is left out is off or
// empty, unless its description says that the vault keeps what it has.
type KeyVaultProperties struct {
	// CreateMode says what to do when the vault is not live. "default" creates it,
	// "recover" recovers a soft-deleted one, and "createOrRecover" does either.
	// "createOrPurge" destroys a soft-deleted predecessor: never use it in production.
	// +optional
	CreateMode CreateMode `json:"createMode,omitempty"`

	// TenantID is the Entra tenant that authenticates requests to the vault. It
	// defaults to the credential's for a new vault, and a live one keeps its own.
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`
	// +optional
	TenantID string `json:"tenantId,omitempty"`

	SKU KeyVaultSKU `json:"sku"`

	// AccessPolicies replace the vault's. Azure ignores them under RBAC.
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	AccessPolicies []KeyVaultAccessPolicy `json:"accessPolicies,omitempty"`

	// EnableRBACAuthorization controls access by role assignments in place of access policies.
	// +optional
	EnableRBACAuthorization bool `json:"enableRbacAuthorization,omitempty"`
	// EnabledForDeployment lets virtual machines fetch certificates.
	// +optional
	EnabledForDeployment bool `json:"enabledForDeployment,omitempty"`
	// EnabledForDiskEncryption lets Azure Disk Encryption fetch secrets and unwrap keys.
	// +optional
	EnabledForDiskEncryption bool `json:"enabledForDiskEncryption,omitempty"`
	// EnabledForTemplateDeployment lets Azure Resource Manager fetch secrets.
	// +optional
	EnabledForTemplateDeployment bool `json:"enabledForTemplateDeployment,omitempty"`

	// EnablePurgeProtection cannot be turned off again. Without it, a live vault keeps what it has.
	// +optional
	EnablePurgeProtection *bool `json:"enablePurgeProtection,omitempty"`

	// EnableSoftDelete can only be true.
	// +kubebuilder:validation:XValidation:rule="self",message="Azure no longer allows a vault without soft delete"
	// +optional
	EnableSoftDelete *bool `json:"enableSoftDelete,omitempty"`

	// SoftDeleteRetentionInDays is fixed when the vault is created, by default at 90.
	// +kubebuilder:validation:Minimum=7
	// +kubebuilder:validation:Maximum=90
	// +optional
	SoftDeleteRetentionInDays *int32 `json:"softDeleteRetentionInDays,omitempty"`

	// NetworkACLs is the firewall. Without it, a live vault keeps what it has.
	// +optional
	NetworkACLs *KeyVaultNetworkACLs `json:"networkAcls,omitempty"`

	// PublicNetworkAccess is Enabled or Disabled. Without it, a live vault keeps what it has.
	// +kubebuilder:validation:Enum=Enabled;Disabled;enabled;disabled
	// +optional
	PublicNetworkAccess string `json:"publicNetworkAccess,omitempty"`
}

// KeyVaultSKU is a vault's price tier.
type KeyVaultSKU struct {
	// +kubebuilder:validation:Enum=A
	// +kubebuilder:default=A
	// +optional
	Family string `json:"family,omitempty"`
	// +kubebuilder:validation:Enum=standard;premium
	Name string `json:"name"`
}

// KeyVaultAccessPolicy gives one principal access to a vault's contents.
type KeyVaultAccessPolicy struct {
	// TenantID defaults to the vault's.
	// +optional
	TenantID string `json:"tenantId,omitempty"`
	// ObjectID is a user's, a group's or a service principal's.
	// +kubebuilder:validation:MinLength=1
	ObjectID string `json:"objectId"`
	// ApplicationID limits the policy to requests that this application makes for the principal.
	// +optional
	ApplicationID string `json:"applicationId,omitempty"`

	Permissions KeyVaultPermissions `json:"permissions"`
}

// KeyVaultPermissions lists operations, such as "get" and "list", for each kind of content.
type KeyVaultPermissions struct {
	// +optional
	Certificates []string `json:"certificates,omitempty"`
	// +optional
	Keys []string `json:"keys,omitempty"`
	// +optional
	Secrets []string `json:"secrets,omitempty"`
	// +optional
	Storage []string `json:"storage,omitempty"`
}

// KeyVaultNetworkACLs is a vault's firewall.
type KeyVaultNetworkACLs struct {
	// Bypass says what is let through whatever the rules. It defaults to AzureServices.
	// +kubebuilder:validation:Enum=AzureServices;None
	// +optional
	Bypass string `json:"bypass,omitempty"`
	// DefaultAction applies where no rule matches. It defaults to Allow.
	// +kubebuilder:validation:Enum=Allow;Deny
	// +optional
	DefaultAction string `json:"defaultAction,omitempty"`
	// +optional
	IPRules []KeyVaultIPRule `json:"ipRules,omitempty"`
	// +optional
	VirtualNetworkRules []KeyVaultVirtualNetworkRule `json:"virtualNetworkRules,omitempty"`
}

// KeyVaultIPRule admits an IPv4 address or CIDR range.
type KeyVaultIPRule struct {
	// +kubebuilder:validation:Pattern=`^[0-9]{1,3}(\.[0-9]{1,3}){3}(/[0-9]{1,2})?$`
	Value string `json:"value"`
}

// KeyVaultVirtualNetworkRule admits a subnet.
type KeyVaultVirtualNetworkRule struct {
	Reference ARMReference `json:"reference"`
	// +optional
	IgnoreMissingVnetServiceEndpoint bool `json:"ignoreMissingVnetServiceEndpoint,omitempty"`
}

// ARMReference names an Azure resource.
type ARMReference struct {
	// +kubebuilder:validation:Pattern=`(?i)^/subscriptions/.+$`
	ARMID string `json:"armId"`
}
