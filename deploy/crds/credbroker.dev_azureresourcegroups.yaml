---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move-hierarchy: ""
  name: azureresourcegroups.credbroker.dev
spec:
  group: credbroker.dev
  names:
    categories:
    - credbroker
    kind: AzureResourceGroup
    listKind: AzureResourceGroupList
    plural: azureresourcegroups
    singular: azureresourcegroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.azureName
      name: AzureName
      type: string
    - jsonPath: .metadata.annotations.serviceoperator\.azure\.com/credential-from
      name: Credential
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AzureResourceGroup names a resource group that exists in Azure. Its
          serviceoperator.azure.com/credential-from annotation chooses the credential of
          the resources that it owns. It creates and deletes nothing.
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
            description: AzureResourceGroupSpec locates the group.
            properties:
              azureName:
                description: AzureName is the group's name in Azure. It defaults to
                  the object's name.
                maxLength: 90
                pattern: ^[\pL\pN_().-]*[\pL\pN_()-]$
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: has a key other than azureName
              rule: size(dyn(self)) <= size([has(self.azureName)].filter(set, set))
        type: object
    served: true
    storage: true
    subresources: {}
