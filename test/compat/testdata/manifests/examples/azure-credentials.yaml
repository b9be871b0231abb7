# A credential at each of Azure's levels below the resource's own, for "team-a".
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
# Resource group: all that this group owns uses the Secret "analytics".
apiVersion: credbroker.dev/v1alpha1
kind: AzureResourceGroup
metadata:
  name: analytics
  namespace: team-a
  annotations:
    serviceoperator.azure.com/credential-from: analytics
spec:
  azureName: rg-analytics
---
apiVersion: v1
kind: Secret
metadata:
  name: analytics
  namespace: team-a
stringData:
  AZURE_SUBSCRIPTION_ID: 10000000-0000-0000-0000-00000000000a
  AZURE_TENANT_ID: 70000000-0000-0000-0000-000000000000
  AZURE_CLIENT_ID: c0000000-0000-0000-0000-00000000000a
  AZURE_CLIENT_SECRET: replace-with-the-client-secret
---
# Namespace: three bare IDs mean workload identity, as the ServiceAccount below.
apiVersion: v1
kind: Secret
metadata:
  name: aso-credential
  namespace: team-a
stringData:
  AZURE_SUBSCRIPTION_ID: 10000000-0000-0000-0000-00000000000b
  AZURE_TENANT_ID: 70000000-0000-0000-0000-000000000000
  AZURE_CLIENT_ID: c0000000-0000-0000-0000-00000000000b
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aso-workload
  namespace: team-a
---
# Global: the broker's own workload identity, for callers with allowGlobal.
apiVersion: v1
kind: Secret
metadata:
  name: aso-controller-settings
  namespace: credbroker-system
stringData:
  AZURE_SUBSCRIPTION_ID: 10000000-0000-0000-0000-00000000000c
  AZURE_TENANT_ID: 70000000-0000-0000-0000-000000000000
  AZURE_CLIENT_ID: c0000000-0000-0000-0000-00000000000c
  USE_WORKLOAD_IDENTITY_AUTH: "true"
