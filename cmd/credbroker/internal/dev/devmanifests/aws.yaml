# A chain: static keys assume a jump role, which assumes prod. Only prod is handed
# out, and only for team-a. The simulated STS learns each key and role as it first
# appears here, so a changed external ID is refused.
apiVersion: v1
kind: Secret
metadata:
  name: root-keys
  namespace: credbroker-system
stringData:
  AccessKeyID: AKIASIMULATEDROOT000
  SecretAccessKey: simulated-root-key
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterStaticIdentity
metadata:
  name: root
spec:
  allowedNamespaces:
    list: [team-a, team-b]
  secretRef:
    name: root-keys
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterRoleIdentity
metadata:
  name: jump
  annotations: {credbroker.dev/jump-role: "true"}
spec:
  allowedNamespaces:
    list: [team-a, team-b]
  roleARN: arn:aws:iam::111111111111:role/jump
  sourceIdentityRef:
    kind: AWSClusterStaticIdentity
    name: root
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterRoleIdentity
metadata:
  name: prod
spec:
  allowedNamespaces:
    list: [team-a]
  roleARN: arn:aws:iam::222222222222:role/prod
  externalID: team-a-7f3c
  sourceIdentityRef:
    kind: AWSClusterRoleIdentity
    name: jump
---
# A tenant's own role, assumed with its ServiceAccount's token.
apiVersion: credbroker.dev/v1alpha1
kind: AWSServiceAccountIdentity
metadata:
  name: aws-workload
  namespace: team-b
spec:
  roleARN: arn:aws:iam::333333333333:role/deployer
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aws-workload
  namespace: team-b
