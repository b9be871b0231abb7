---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: keyvaults.credbroker.dev
spec:
  group: credbroker.dev
  names:
    kind: KeyVault
    listKind: KeyVaultList
    plural: keyvaults
    singular: keyvault
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].severity
      name: Severity
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          KeyVault is an Azure Key Vault that "credbroker keyvault" manages.
          Deleting the object soft-deletes a vault that it created, and never purges it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: KeyVaultSpec has the fields of Azure Service Operator's Vault.
            properties:
              azureName:
                description: |-
                  AzureName is the vault's name, which is unique worldwide: letters, digits
                  and single hyphens, starting with a letter. It defaults to the object's name.
                maxLength: 24
                minLength: 3
                pattern: ^[a-zA-Z](-?[a-zA-Z0-9])+$
                type: string
              location:
                description: Location is an Azure region, such as "westus" or "West
                  US".
                maxLength: 64
                pattern: ^[a-zA-Z][a-zA-Z0-9 ]*$
                type: string
                x-kubernetes-validations:
                - message: spec.location is immutable
                  rule: self == oldSelf
              owner:
                description: KeyVaultOwner is the resource group that holds the vault.
                properties:
                  armId:
                    description: ARMID is the group's ID. It must be in the credential's
                      subscription.
                    maxLength: 200
                    pattern: (?i)^/subscriptions/[^/]+/resourceGroups/[^/]+$
                    type: string
                  name:
                    description: |-
                      Name is an AzureResourceGroup in the same namespace or, failing that, Azure
                      Service Operator's ResourceGroup.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: spec.owner is immutable
                  rule: self == oldSelf
                - message: set exactly one of name and armId
                  rule: has(self.name) != has(self.armId)
              properties:
                description: |-
                  KeyVaultProperties are a vault's settings. For one that is left out, a live vault
                  keeps what it has, and a new vault gets the default. So an edit cannot remove a field
                  that gives access. Unknown keys, and nulls in fields that control access, are not pruned
                  but refused.
                properties:
                  accessPolicies:
                    description: AccessPolicies replace the vault's, and an empty
                      list removes them all. Azure ignores them under RBAC.
                    items:
                      description: KeyVaultAccessPolicy gives one principal access
                        to a vault's contents.
                      properties:
                        applicationId:
                          description: ApplicationID limits the policy to requests
                            that this application makes for the principal.
                          minLength: 1
                          nullable: true
                          type: string
                        applicationIdFromConfig:
                          description: ApplicationIDFromConfig reads ApplicationID
                            from a ConfigMap.
                          nullable: true
                          properties:
                            key:
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        objectId:
                          description: ObjectID is a user's, a group's or a service
                            principal's.
                          minLength: 1
                          type: string
                        objectIdFromConfig:
                          description: ObjectIDFromConfig reads ObjectID from a ConfigMap.
                          properties:
                            key:
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        permissions:
                          description: KeyVaultPermissions lists operations, such
                            as "get" and "list", for each kind of content.
                          properties:
                            certificates:
                              items:
                                type: string
                              type: array
                            keys:
                              items:
                                type: string
                              type: array
                            secrets:
                              items:
                                type: string
                              type: array
                            storage:
                              items:
                                type: string
                              type: array
                          type: object
                        tenantId:
                          description: TenantID defaults to the vault's.
                          type: string
                        tenantIdFromConfig:
                          description: TenantIDFromConfig reads TenantID from a ConfigMap.
                          properties:
                            key:
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - permissions
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: set exactly one of objectId and objectIdFromConfig
                        rule: has(self.objectId) != has(self.objectIdFromConfig)
                      - message: set at most one of tenantId and tenantIdFromConfig
                        rule: '!has(self.tenantId) || !has(self.tenantIdFromConfig)'
                      - message: set at most one of applicationId and applicationIdFromConfig
                        rule: '!has(self.applicationId) || !has(self.applicationIdFromConfig)'
                      - message: has a null, or a key that is not one of tenantId,
                          objectId, applicationId, tenantIdFromConfig, objectIdFromConfig,
                          applicationIdFromConfig, permissions
                        rule: size(dyn(self)) <= size([has(self.tenantId), has(self.objectId),
                          has(self.applicationId), has(self.tenantIdFromConfig), has(self.objectIdFromConfig),
                          has(self.applicationIdFromConfig), has(self.permissions)].filter(set,
                          set))
                    maxItems: 1024
                    nullable: true
                    type: array
                    x-kubernetes-validations:
                    - message: 'a policy would lose the applicationId that limits
                        it: if that is meant, remove the policy in one edit and add
                        it in the next'
                      rule: size(self.filter(p, has(p.applicationId) || has(p.applicationIdFromConfig)))
                        >= size(oldSelf.filter(p, has(p.applicationId) || has(p.applicationIdFromConfig)))
                        || size(self.filter(p, !(has(p.applicationId) || has(p.applicationIdFromConfig))))
                        <= size(oldSelf.filter(p, !(has(p.applicationId) || has(p.applicationIdFromConfig))))
                  createMode:
                    description: |-
                      CreateMode says what to do when the vault is not live. "default" creates it,
                      "recover" recovers a soft-deleted one, and "createOrRecover" does either.
                      "createOrPurge" destroys a soft-deleted predecessor: never use it in production.
                    enum:
                    - default
                    - recover
                    - createOrRecover
                    - createOrPurge
                    - purgeThenCreate
                    type: string
                  enablePurgeProtection:
                    description: EnablePurgeProtection cannot be turned off again.
                    nullable: true
                    type: boolean
                  enableRbacAuthorization:
                    description: EnableRBACAuthorization controls access by role assignments
                      in place of access policies.
                    nullable: true
                    type: boolean
                  enableSoftDelete:
                    description: EnableSoftDelete can only be true.
                    type: boolean
                    x-kubernetes-validations:
                    - message: Azure no longer allows a vault without soft delete
                      rule: self
                  enabledForDeployment:
                    description: EnabledForDeployment lets virtual machines fetch
                      certificates.
                    type: boolean
                  enabledForDiskEncryption:
                    description: EnabledForDiskEncryption lets Azure Disk Encryption
                      fetch secrets and unwrap keys.
                    type: boolean
                  enabledForTemplateDeployment:
                    description: EnabledForTemplateDeployment lets Azure Resource
                      Manager fetch secrets.
                    type: boolean
                  networkAcls:
                    description: NetworkACLs is the firewall.
                    nullable: true
                    properties:
                      bypass:
                        description: Bypass says what is let through whatever the
                          rules. It defaults to AzureServices.
                        enum:
                        - AzureServices
                        - None
                        nullable: true
                        type: string
                      defaultAction:
                        description: DefaultAction applies where no rule matches.
                          For a new vault it defaults to Deny.
                        enum:
                        - Allow
                        - Deny
                        nullable: true
                        type: string
                      ipRules:
                        description: IPRules replace the vault's, and an empty list
                          removes them all.
                        items:
                          description: KeyVaultIPRule admits an IPv4 address or CIDR
                            range.
                          properties:
                            value:
                              pattern: ^[0-9]{1,3}(\.[0-9]{1,3}){3}(/[0-9]{1,2})?$
                              type: string
                          required:
                          - value
                          type: object
                        nullable: true
                        type: array
                      virtualNetworkRules:
                        description: VirtualNetworkRules replace the vault's, and
                          an empty list removes them all.
                        items:
                          description: KeyVaultVirtualNetworkRule admits a subnet.
                          properties:
                            ignoreMissingVnetServiceEndpoint:
                              type: boolean
                            reference:
                              description: ARMReference names an Azure resource.
                              properties:
                                armId:
                                  pattern: (?i)^/subscriptions/.+$
                                  type: string
                              required:
                              - armId
                              type: object
                          required:
                          - reference
                          type: object
                        nullable: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: has a null (for an empty list, write []), or a key
                        that is not one of bypass, defaultAction, ipRules, virtualNetworkRules
                      rule: size(dyn(self)) <= size([has(self.bypass), has(self.defaultAction),
                        has(self.ipRules), has(self.virtualNetworkRules)].filter(set,
                        set))
                  publicNetworkAccess:
                    description: PublicNetworkAccess is Enabled, Disabled or SecuredByPerimeter.
                    enum:
                    - Enabled
                    - Disabled
                    - enabled
                    - disabled
                    - SecuredByPerimeter
                    nullable: true
                    type: string
                  sku:
                    description: KeyVaultSKU is a vault's price tier.
                    properties:
                      family:
                        default: A
                        enum:
                        - A
                        type: string
                      name:
                        enum:
                        - standard
                        - premium
                        type: string
                    required:
                    - name
                    type: object
                  softDeleteRetentionInDays:
                    description: SoftDeleteRetentionInDays can be set once. Until
                      then Azure keeps a deleted vault for 90 days.
                    format: int32
                    maximum: 90
                    minimum: 7
                    type: integer
                  tenantId:
                    description: |-
                      TenantID is the Entra tenant that authenticates requests to the vault. It
                      defaults to the credential's.
                    pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                    type: string
                  tenantIdFromConfig:
                    description: TenantIDFromConfig reads TenantID from a ConfigMap.
                    properties:
                      key:
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                required:
                - sku
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: set at most one of tenantId and tenantIdFromConfig
                  rule: '!has(self.tenantId) || !has(self.tenantIdFromConfig)'
                - message: has a null (for an empty list, write []), or a key that
                    is not one of createMode, tenantId, tenantIdFromConfig, sku, accessPolicies,
                    enableRbacAuthorization, enabledForDeployment, enabledForDiskEncryption,
                    enabledForTemplateDeployment, enablePurgeProtection, enableSoftDelete,
                    softDeleteRetentionInDays, networkAcls, publicNetworkAccess
                  rule: size(dyn(self)) <= size([has(self.createMode), has(self.tenantId),
                    has(self.tenantIdFromConfig), has(self.sku), has(self.accessPolicies),
                    has(self.enableRbacAuthorization), has(self.enabledForDeployment),
                    has(self.enabledForDiskEncryption), has(self.enabledForTemplateDeployment),
                    has(self.enablePurgeProtection), has(self.enableSoftDelete), has(self.softDeleteRetentionInDays),
                    has(self.networkAcls), has(self.publicNetworkAccess)].filter(set,
                    set))
                - message: 'without accessPolicies the vault would keep its old list:
                    to empty it, write accessPolicies: []'
                  rule: has(self.accessPolicies) || !(has(oldSelf.accessPolicies)
                    && size(oldSelf.accessPolicies) > 0)
                - message: 'without networkAcls.ipRules the vault would keep its old
                    list: to empty it, write ipRules: []'
                  rule: has(self.networkAcls) && has(self.networkAcls.ipRules) ||
                    !(has(oldSelf.networkAcls) && has(oldSelf.networkAcls.ipRules)
                    && size(oldSelf.networkAcls.ipRules) > 0)
                - message: 'without networkAcls.virtualNetworkRules the vault would
                    keep its old list: to empty it, write virtualNetworkRules: []'
                  rule: has(self.networkAcls) && has(self.networkAcls.virtualNetworkRules)
                    || !(has(oldSelf.networkAcls) && has(oldSelf.networkAcls.virtualNetworkRules)
                    && size(oldSelf.networkAcls.virtualNetworkRules) > 0)
                - message: 'without enabledForDeployment the vault would keep it on:
                    to turn it off, write false'
                  rule: has(self.enabledForDeployment) || !(has(oldSelf.enabledForDeployment)
                    && oldSelf.enabledForDeployment)
                - message: 'without enabledForDiskEncryption the vault would keep
                    it on: to turn it off, write false'
                  rule: has(self.enabledForDiskEncryption) || !(has(oldSelf.enabledForDiskEncryption)
                    && oldSelf.enabledForDiskEncryption)
                - message: 'without enabledForTemplateDeployment the vault would keep
                    it on: to turn it off, write false'
                  rule: has(self.enabledForTemplateDeployment) || !(has(oldSelf.enabledForTemplateDeployment)
                    && oldSelf.enabledForTemplateDeployment)
              tags:
                additionalProperties:
                  type: string
                description: |-
                  Tags replace the tags of a vault that the object created, and are added to those of
                  any other. The reconciler adds two of its own, or three under createOrPurge.
                maxProperties: 48
                type: object
                x-kubernetes-validations:
                - message: tags that start with credbroker.dev- belong to the reconciler
                  rule: self.all(k, !k.matches('^(?i)credbroker[.]dev-'))
                - message: a tag's name cannot be empty or hold a slash, a backslash
                    or any of < > % & ?
                  rule: self.all(k, k.matches(r'^[^<>%&\\?/]+$'))
                - message: a tag's value can have at most 256 characters
                  rule: self.all(k, size(self[k]) <= 256)
            required:
            - location
            - owner
            - properties
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: has a key that is not one of azureName, location, owner, tags,
                properties
              rule: size(dyn(self)) <= size([has(self.azureName), has(self.location),
                has(self.owner), has(self.tags), has(self.properties)].filter(set,
                set))
          status:
            description: KeyVaultStatus is what the reconciler last saw.
            properties:
              conditions:
                description: Conditions holds Ready.
                items:
                  description: Condition is a standard condition with Azure Service
                    Operator's severity.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    severity:
                      description: Severity is set unless the status is True.
                      enum:
                      - Info
                      - Warning
                      - Error
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deletedVault:
                description: DeletedVault is the soft-deleted vault that holds the
                  name, if there is one.
                properties:
                  deletionDate:
                    description: DeletionDate is the value that credbroker.dev/confirm-purge
                      must have.
                    format: date-time
                    type: string
                  id:
                    description: ID is where the vault was.
                    type: string
                  purgeStartedAt:
                    description: PurgeStartedAt is when Azure accepted the reconciler's
                      request to purge it.
                    format: date-time
                    type: string
                  scheduledPurgeDate:
                    description: ScheduledPurgeDate is when Azure will free the name
                      by itself.
                    format: date-time
                    type: string
                required:
                - id
                type: object
              id:
                description: ID is where in Azure the vault is, or would be.
                type: string
              origin:
                description: |-
                  Origin is Created if the live vault's tags prove that this object created it, and
                  otherwise Adopted. By default, deleting the object leaves an adopted vault in Azure.
                type: string
              recoveryStartedAt:
                description: |-
                  RecoveryStartedAt is when Azure was asked to recover the vault, until it is live. For five
                  minutes from then, nothing is created in its place.
                format: date-time
                type: string
              vaultUri:
                description: VaultURI is the address of the vault's secrets, while
                  it is live.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name is not a vault name (3 to 24 letters, digits and
            single hyphens, starting with a letter): change it or set spec.azureName'
          rule: has(self.spec.azureName) || (size(self.metadata.name) >= 3 && size(self.metadata.name)
            <= 24 && self.metadata.name.matches('^[a-z](-?[a-z0-9])+$'))
        - message: spec.azureName is immutable
          rule: '(has(self.spec.azureName) ? self.spec.azureName : self.metadata.name)
            == (has(oldSelf.spec.azureName) ? oldSelf.spec.azureName : oldSelf.metadata.name)'
    served: true
    storage: true
    subresources:
      status: {}
