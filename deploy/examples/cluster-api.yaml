# Identities for the clusters in the namespace fleet, written so that
# `clusterctl move --namespace fleet` takes all of them along. A bootstrap user
# assumes a jump role, which assumes a role in each workload account.
apiVersion: v1
kind: Namespace
metadata:
  name: fleet
---
# Before a move, make the static identity this Secret's owner, as docs/how-to/migrating.md#moving-with-clusterctl
# shows. clusterctl then copies it, since it is in a provider's namespace. Do not give it
# clusterctl's move label: with no owner, clusterctl would delete it from the source.
apiVersion: v1
kind: Secret
metadata:
  name: fleet-bootstrap
  namespace: capa-system
stringData:
  AccessKeyID: AKIAFLEETEXAMPLE0000
  SecretAccessKey: replace-with-the-secret-access-key
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterStaticIdentity
metadata:
  name: fleet-bootstrap
spec:
  # A list, not a selector: a namespace loses its labels in a move.
  allowedNamespaces:
    list: [fleet]
  secretRef:
    name: fleet-bootstrap
    namespace: capa-system
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterRoleIdentity
metadata:
  name: fleet-jump
spec:
  allowedNamespaces:
    list: [fleet]
  roleARN: arn:aws:iam::111111111111:role/fleet-jump
  sourceIdentityRef:
    kind: AWSClusterStaticIdentity
    name: fleet-bootstrap
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterRoleIdentity
metadata:
  name: fleet-staging
spec:
  allowedNamespaces:
    list: [fleet]
  roleARN: arn:aws:iam::222222222222:role/cluster-api
  sourceIdentityRef:
    kind: AWSClusterRoleIdentity
    name: fleet-jump
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterRoleIdentity
metadata:
  name: fleet-production
spec:
  allowedNamespaces:
    list: [fleet]
  roleARN: arn:aws:iam::333333333333:role/cluster-api
  externalID: fleet-production
  sourceIdentityRef:
    kind: AWSClusterRoleIdentity
    name: fleet-jump
---
# The controller gets the two workload roles. The keys and the jump role are
# sources, and stay inside the broker.
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata:
  name: fleet-controller
spec:
  callers:
  - spiffe://cluster.local/ns/platform/sa/controller
  namespaces:
    list: [fleet]
  aws: {}
