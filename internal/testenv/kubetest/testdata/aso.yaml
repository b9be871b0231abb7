# Just enough of the shape of Azure Service Operator's kinds: the broker reads only
# their metadata. As there, a group's preferred version need not serve every kind.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcegroups.resources.azure.com
spec:
  group: resources.azure.com
  scope: Namespaced
  names: {kind: ResourceGroup, plural: resourcegroups}
  versions:
  - name: v1api20200601
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualnetworks.network.azure.com
spec:
  group: network.azure.com
  scope: Namespaced
  names: {kind: VirtualNetwork, plural: virtualnetworks}
  versions:
  - name: v1api20201101
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: natgateways.network.azure.com
spec:
  group: network.azure.com
  scope: Namespaced
  names: {kind: NatGateway, plural: natgateways}
  versions:
  - name: v1api20180101
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
