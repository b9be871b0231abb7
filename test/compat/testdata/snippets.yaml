apiVersion: v1
kind: Secret
metadata: {name: aso-credential, namespace: team-a}
stringData:
  AZURE_SUBSCRIPTION_ID: 10000000-0000-0000-0000-000000000001
  AZURE_TENANT_ID: 70000000-0000-0000-0000-000000000000
  AZURE_CLIENT_ID: c0000000-0000-0000-0000-000000000001
  AZURE_CLIENT_SECRET: first
---
apiVersion: v1
kind: Secret
metadata: {name: payments, namespace: team-a}
stringData:
  AZURE_SUBSCRIPTION_ID: 10000000-0000-0000-0000-000000000002
  AZURE_TENANT_ID: 70000000-0000-0000-0000-000000000000
  AZURE_CLIENT_ID: c0000000-0000-0000-0000-000000000002
  AZURE_CLIENT_SECRET: second
---
apiVersion: v1
kind: Secret
metadata: {name: keys, namespace: credbroker-system}
stringData: {AccessKeyID: AKIAFIRSTEXAMPLEKEY1, SecretAccessKey: third}
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterStaticIdentity
metadata: {name: keys}
spec:
  allowedNamespaces: {list: [team-a]}
  secretRef: {name: keys}
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterRoleIdentity
metadata: {name: prod}
spec:
  allowedNamespaces: {list: [team-a]}
  roleARN: arn:aws:iam::123456789012:role/prod
  sourceIdentityRef: {kind: AWSClusterStaticIdentity, name: keys}
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata: {name: python}
spec:
  callers: [python.example]
  namespaces: {list: [team-a]}
  azure: {scopes: [https://vault.azure.net/.default]}
  aws: {}
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata: {name: logins}
spec:
  callers: [python.example, logins.example]
  namespaces: {list: [team-a]}
  aws: {}
  loginsOnly: true
  logins: {databases: ["{namespace}@orders.abc123.eu-west-1.rds.amazonaws.com:5432"]}
