# A vault that starts empty each time the namespace is deleted and applied again.
# NOT FOR PRODUCTION: a purge destroys the old vault's secrets for good.
# The namespace needs a credential, such as a Secret named aso-credential.
apiVersion: v1
kind: Namespace
metadata:
  name: shop-staging
  labels:
    credbroker.dev/allow-purge: "true"
---
apiVersion: credbroker.dev/v1alpha1
kind: AzureResourceGroup
metadata:
  name: shop
  namespace: shop-staging
spec:
  azureName: rg-shop-staging
---
apiVersion: credbroker.dev/v1alpha1
kind: KeyVault
metadata:
  name: secrets
  namespace: shop-staging
spec:
  azureName: kv-shop-staging
  location: westeurope
  owner: {name: shop}
  properties:
    createMode: createOrPurge
    sku: {family: A, name: standard}
    enableRbacAuthorization: true
    softDeleteRetentionInDays: 7
