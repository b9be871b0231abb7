# One identity in each cloud for every namespace with the label team=shop.
apiVersion: v1
kind: Namespace
metadata:
  name: pr-123
  labels:
    team: shop
---
# Azure: the identity has one federated credential, for the broker's ServiceAccount.
apiVersion: credbroker.dev/v1alpha1
kind: AzureSharedIdentity
metadata:
  name: previews
spec:
  tenantID: 70000000-0000-0000-0000-000000000000
  clientID: c0000000-0000-0000-0000-00000000000d
  allowedNamespaces:
    selector:
      matchLabels:
        team: shop
---
# Each namespace names it. This Secret holds nothing secret.
apiVersion: v1
kind: Secret
metadata:
  name: aso-credential
  namespace: pr-123
stringData:
  AZURE_SUBSCRIPTION_ID: 10000000-0000-0000-0000-00000000000d
  AZURE_SHARED_IDENTITY: previews
---
# AWS: each namespace gets a session of its own, with its name in a tag.
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterRoleIdentity
metadata:
  name: previews
spec:
  roleARN: arn:aws:iam::222222222222:role/previews
  sessionName: "{namespace}"
  tags:
    namespace: "{namespace}"
  allowedNamespaces:
    selector:
      matchLabels:
        team: shop
---
# The role is assumed with the broker's own credentials.
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterControllerIdentity
metadata:
  name: default
spec:
  allowedNamespaces:
    all: true
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata:
  name: previews
spec:
  callers:
    - spiffe://cluster.local/ns/platform/sa/controller
  namespaces:
    selector:
      matchLabels:
        team: shop
  azure:
    allowIdentities: [previews]
  awsRoleIdentities: [previews]
