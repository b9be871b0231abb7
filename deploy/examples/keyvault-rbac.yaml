# All that `credbroker keyvault` needs, for an installation without the chart.
# It has no right to Secrets.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: credbroker-keyvault
  namespace: credbroker-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: credbroker-keyvault
rules:
- {apiGroups: [credbroker.dev], resources: [keyvaults], verbs: [get, list, watch, patch]}
- {apiGroups: [credbroker.dev], resources: [keyvaults/status], verbs: [patch]}
- {apiGroups: [credbroker.dev], resources: [azureresourcegroups], verbs: [get, list, watch]}
- {apiGroups: [resources.azure.com], resources: [resourcegroups], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [keyvaults.credbroker.dev], verbs: [get]}
- {apiGroups: [""], resources: [configmaps], verbs: [get]}  # only for the FromConfig fields
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: credbroker-keyvault
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: credbroker-keyvault}
subjects:
- {kind: ServiceAccount, namespace: credbroker-system, name: credbroker-keyvault}
---
# Only for --leader-elect.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: credbroker-keyvault
  namespace: credbroker-system
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [credbroker-keyvault], verbs: [get, update]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: credbroker-keyvault
  namespace: credbroker-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: credbroker-keyvault}
subjects:
- {kind: ServiceAccount, namespace: credbroker-system, name: credbroker-keyvault}
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata:
  name: credbroker-keyvault
spec:
  callers: [spiffe://cluster.local/ns/credbroker-system/sa/credbroker-keyvault]
  namespaces: {all: true}
  azure: {}
