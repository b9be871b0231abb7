# Nothing is allowed until a grant allows it. This one names the certificate that
# "credbroker dev" made for you. Delete it, and every request is refused.
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata:
  name: platform
spec:
  callers:
    - spiffe://cluster.local/ns/platform/sa/controller
  namespaces:
    all: true
  azure:
    allowGlobal: true
    allowIdentities: [previews]
  aws: {}
  logins:
    registries: [example.azurecr.io, 222222222222.dkr.ecr.eu-west-1.amazonaws.com]
    clusters: [prod]
    databases: ["app@orders.abc123.eu-west-1.rds.amazonaws.com:5432"]
  allowStatus: true
---
# For a second caller: each namespace's "app" may ask for that namespace alone.
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata:
  name: apps
spec:
  callers:
    - spiffe://cluster.local/ns/{namespace}/sa/app
  namespaces:
    all: true
  azure: {}
  aws: {}
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
