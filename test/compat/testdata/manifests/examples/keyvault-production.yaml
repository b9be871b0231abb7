# A vault that comes back, with its secrets, if someone deletes it.
# The namespace needs a credential, such as a Secret named aso-credential.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: credbroker.dev/v1alpha1
kind: AzureResourceGroup
metadata:
  name: shop
  namespace: shop
spec:
  azureName: rg-shop
---
apiVersion: credbroker.dev/v1alpha1
kind: KeyVault
metadata:
  name: secrets
  namespace: shop
  annotations:
    # Deleting the object, or its namespace, leaves the vault alone.
    serviceoperator.azure.com/reconcile-policy: detach-on-delete
spec:
  azureName: kv-shop-prod
  location: westeurope
  owner: {name: shop}
  tags: {team: shop}
  properties:
    createMode: createOrRecover
    sku: {family: A, name: standard}
    enableRbacAuthorization: true
    enablePurgeProtection: true
    networkAcls:
      defaultAction: Deny
      ipRules:
      - value: 203.0.113.0/24
