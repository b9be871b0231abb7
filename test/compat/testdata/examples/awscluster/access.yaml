# All that the example may do: nothing with Secrets or identities.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: awscluster-example
rules:
- {apiGroups: [example.credbroker.dev], resources: [awsclusters], verbs: [get, list, watch, patch]}
- {apiGroups: [example.credbroker.dev], resources: [awsclusters/status], verbs: [patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: awscluster-example
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: awscluster-example}
subjects:
- {kind: ServiceAccount, namespace: default, name: awscluster-example}
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata:
  name: awscluster-example
spec:
  callers: [spiffe://cluster.local/ns/default/sa/awscluster-example]
  # allowEnrollment: true  # For a pod that uses --enroll-token-file.
  namespaces: {all: true}
  aws: {}
