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

// KeyVaultProperties are a vault's settings. For one that is left out, a live vault
// keeps what it has, and a new vault gets the default. So an edit cannot remove a field
// that gives access. Unknown keys, and nulls in fields that control access, are not pruned
// but refused.
// +kubebuilder:validation:XValidation:rule="!has(self.tenantId) || !has(self.tenantIdFromConfig)",message="set at most one of tenantId and tenantIdFromConfig"
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.createMode), has(self.tenantId), has(self.tenantIdFromConfig), has(self.sku), has(self.accessPolicies), has(self.enableRbacAuthorization), has(self.enabledForDeployment), has(self.enabledForDiskEncryption), has(self.enabledForTemplateDeployment), has(self.enablePurgeProtection), has(self.enableSoftDelete), has(self.softDeleteRetentionInDays), has(self.networkAcls), has(self.publicNetworkAccess)].filter(set, set))`,message=`has a null (for an empty list, write []), or a key that is not one of createMode, tenantId, tenantIdFromConfig, sku, accessPolicies, enableRbacAuthorization, enabledForDeployment, enabledForDiskEncryption, enabledForTemplateDeployment, enablePurgeProtection, enableSoftDelete, softDeleteRetentionInDays, networkAcls, publicNetworkAccess`
// +kubebuilder:validation:XValidation:rule=`has(self.accessPolicies) || !(has(oldSelf.accessPolicies) && size(oldSelf.accessPolicies) > 0)`,message=`without accessPolicies the vault would keep its old list: to empty it, write accessPolicies: []`
// +kubebuilder:validation:XValidation:rule=`has(self.networkAcls) && has(self.networkAcls.ipRules) || !(has(oldSelf.networkAcls) && has(oldSelf.networkAcls.ipRules) && size(oldSelf.networkAcls.ipRules) > 0)`,message=`without networkAcls.ipRules the vault would keep its old list: to empty it, write ipRules: []`
// +kubebuilder:validation:XValidation:rule=`has(self.networkAcls) && has(self.networkAcls.virtualNetworkRules) || !(has(oldSelf.networkAcls) && has(oldSelf.networkAcls.virtualNetworkRules) && size(oldSelf.networkAcls.virtualNetworkRules) > 0)`,message=`without networkAcls.virtualNetworkRules the vault would keep its old list: to empty it, write virtualNetworkRules: []`
// +kubebuilder:validation:XValidation:rule=`has(self.enabledForDeployment) || !(has(oldSelf.enabledForDeployment) && oldSelf.enabledForDeployment)`,message=`without enabledForDeployment the vault would keep it on: to turn it off, write false`
// +kubebuilder:validation:XValidation:rule=`has(self.enabledForDiskEncryption) || !(has(oldSelf.enabledForDiskEncryption) && oldSelf.enabledForDiskEncryption)`,message=`without enabledForDiskEncryption the vault would keep it on: to turn it off, write false`
// +kubebuilder:validation:XValidation:rule=`has(self.enabledForTemplateDeployment) || !(has(oldSelf.enabledForTemplateDeployment) && oldSelf.enabledForTemplateDeployment)`,message=`without enabledForTemplateDeployment the vault would keep it on: to turn it off, write false`
type KeyVaultProperties struct {
	// CreateMode says what to do when the vault is not live. "default" creates it,
	// "recover" recovers a soft-deleted one, and "createOrRecover" does either.
	// "createOrPurge" destroys a soft-deleted predecessor: never use it in production.
	// +optional
	CreateMode CreateMode `json:"createMode,omitempty"`

	// TenantID is the Entra tenant that authenticates requests to the vault. It
	// defaults to the credential's.
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`
	// +optional
	TenantID string `json:"tenantId,omitempty"`
	// TenantIDFromConfig reads TenantID from a ConfigMap.
	// +optional
	TenantIDFromConfig *ConfigMapReference `json:"tenantIdFromConfig,omitempty"`

	SKU KeyVaultSKU `json:"sku"`

	// AccessPolicies replace the vault's, and an empty list removes them all. Azure ignores them under RBAC.
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:XValidation:rule=`size(self.filter(p, has(p.applicationId) || has(p.applicationIdFromConfig))) >= size(oldSelf.filter(p, has(p.applicationId) || has(p.applicationIdFromConfig))) || size(self.filter(p, !(has(p.applicationId) || has(p.applicationIdFromConfig)))) <= size(oldSelf.filter(p, !(has(p.applicationId) || has(p.applicationIdFromConfig))))`,message=`a policy would lose the applicationId that limits it: if that is meant, remove the policy in one edit and add it in the next`
	// +optional
	// +nullable
	AccessPolicies []KeyVaultAccessPolicy `json:"accessPolicies,omitzero"`

	// EnableRBACAuthorization controls access by role assignments in place of access policies.
	// +optional
	// +nullable
	EnableRBACAuthorization *bool `json:"enableRbacAuthorization,omitempty"`
	// EnabledForDeployment lets virtual machines fetch certificates.
	// +optional
	EnabledForDeployment *bool `json:"enabledForDeployment,omitempty"`
	// EnabledForDiskEncryption lets Azure Disk Encryption fetch secrets and unwrap keys.
	// +optional
	EnabledForDiskEncryption *bool `json:"enabledForDiskEncryption,omitempty"`
	// EnabledForTemplateDeployment lets Azure Resource Manager fetch secrets.
	// +optional
	EnabledForTemplateDeployment *bool `json:"enabledForTemplateDeployment,omitempty"`

	// EnablePurgeProtection cannot be turned off again.
	// +optional
	// +nullable
	EnablePurgeProtection *bool `json:"enablePurgeProtection,omitempty"`

	// EnableSoftDelete can only be true.
	// +kubebuilder:validation:XValidation:rule="self",message="Azure no longer allows a vault without soft delete"
	// +optional
	EnableSoftDelete *bool `json:"enableSoftDelete,omitempty"`

	// SoftDeleteRetentionInDays can be set once. Until then Azure keeps a deleted vault for 90 days.
	// +kubebuilder:validation:Minimum=7
	// +kubebuilder:validation:Maximum=90
	// +optional
	SoftDeleteRetentionInDays *int32 `json:"softDeleteRetentionInDays,omitempty"`

	// NetworkACLs is the firewall.
	// +optional
	// +nullable
	NetworkACLs *KeyVaultNetworkACLs `json:"networkAcls,omitempty"`

	// PublicNetworkAccess is Enabled, Disabled or SecuredByPerimeter.
	// +kubebuilder:validation:Enum=Enabled;Disabled;enabled;disabled;SecuredByPerimeter
	// +optional
	// +nullable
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
// +kubebuilder:validation:XValidation:rule="has(self.objectId) != has(self.objectIdFromConfig)",message="set exactly one of objectId and objectIdFromConfig"
// +kubebuilder:validation:XValidation:rule="!has(self.tenantId) || !has(self.tenantIdFromConfig)",message="set at most one of tenantId and tenantIdFromConfig"
// +kubebuilder:validation:XValidation:rule="!has(self.applicationId) || !has(self.applicationIdFromConfig)",message="set at most one of applicationId and applicationIdFromConfig"
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.tenantId), has(self.objectId), has(self.applicationId), has(self.tenantIdFromConfig), has(self.objectIdFromConfig), has(self.applicationIdFromConfig), has(self.permissions)].filter(set, set))`,message=`has a null, or a key that is not one of tenantId, objectId, applicationId, tenantIdFromConfig, objectIdFromConfig, applicationIdFromConfig, permissions`
type KeyVaultAccessPolicy struct {
	// TenantID defaults to the vault's.
	// +optional
	TenantID string `json:"tenantId,omitempty"`
	// ObjectID is a user's, a group's or a service principal's.
	// +kubebuilder:validation:MinLength=1
	// +optional
	ObjectID string `json:"objectId,omitempty"`
	// ApplicationID limits the policy to requests that this application makes for the principal.
	// +kubebuilder:validation:MinLength=1
	// +optional
	// +nullable
	ApplicationID string `json:"applicationId,omitempty"`

	// TenantIDFromConfig reads TenantID from a ConfigMap.
	// +optional
	TenantIDFromConfig *ConfigMapReference `json:"tenantIdFromConfig,omitempty"`
	// ObjectIDFromConfig reads ObjectID from a ConfigMap.
	// +optional
	ObjectIDFromConfig *ConfigMapReference `json:"objectIdFromConfig,omitempty"`
	// ApplicationIDFromConfig reads ApplicationID from a ConfigMap.
	// +optional
	// +nullable
	ApplicationIDFromConfig *ConfigMapReference `json:"applicationIdFromConfig,omitempty"`

	Permissions KeyVaultPermissions `json:"permissions"`
}

// ConfigMapReference names a key of a ConfigMap in the object's own namespace. Its value must be a GUID.
type ConfigMapReference struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key"`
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

// KeyVaultNetworkACLs is a vault's firewall. A live vault keeps each field that is left out.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`size(dyn(self)) <= size([has(self.bypass), has(self.defaultAction), has(self.ipRules), has(self.virtualNetworkRules)].filter(set, set))`,message=`has a null (for an empty list, write []), or a key that is not one of bypass, defaultAction, ipRules, virtualNetworkRules`
type KeyVaultNetworkACLs struct {
	// Bypass says what is let through whatever the rules. It defaults to AzureServices.
	// +kubebuilder:validation:Enum=AzureServices;None
	// +optional
	// +nullable
	Bypass string `json:"bypass,omitempty"`
	// DefaultAction applies where no rule matches. For a new vault it defaults to Deny.
	// +kubebuilder:validation:Enum=Allow;Deny
	// +optional
	// +nullable
	DefaultAction string `json:"defaultAction,omitempty"`
	// IPRules replace the vault's, and an empty list removes them all.
	// +optional
	// +nullable
	IPRules []KeyVaultIPRule `json:"ipRules,omitzero"`
	// VirtualNetworkRules replace the vault's, and an empty list removes them all.
	// +optional
	// +nullable
	VirtualNetworkRules []KeyVaultVirtualNetworkRule `json:"virtualNetworkRules,omitzero"`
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
