# A controller that reconciles for every tenant.
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata:
  name: platform
spec:
  callers:
    - spiffe://cluster.local/ns/platform/sa/controller
  namespaces:
    all: true
  azure: {}
  aws: {}
---
# Each tenant's deployer, for its own namespace alone.
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata:
  name: deployers
spec:
  callers:
    - spiffe://cluster.local/ns/{namespace}/sa/deployer
  namespaces:
    selector:
      matchLabels:
        example.com/tenant: "true"
  azure:
    scopes: [https://vault.azure.net/.default]
  aws: {}
---
# People on call can see what is failing and why anyone is refused, and get no token.
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata:
  name: on-call
spec:
  callers:
    - on-call.example.com
  namespaces:
    all: true
  explainOnly: true
  allowStatus: true
  # Status shows only the credentials that these fields allow.
  azure:
    allowGlobal: true
  aws:
    allowSources: ["*"]
