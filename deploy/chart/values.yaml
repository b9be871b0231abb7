# docs/reference/chart.md explains these. A key that is not here stops the render.

image:
  # There is no published image: push the one from `make dist`, and name it here.
  repository: credbroker
  tag: ""     # default: the chart's appVersion
  digest: ""  # sha256:..., which takes the place of the tag
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

# Serve only these namespaces, with a Role in each. Empty: the whole cluster.
watchNamespaces: []

clusterDomain: cluster.local

# An upgrade that would return one of these to its default is refused, unless this names it: watchNamespaces, broker.secretNames,
# broker.federationServiceAccounts, keyvault.enabled, keyvault.grant.create, keyvault.grant.namespaceSelector,
# networkPolicy.callers, networkPolicy.egress, and keyvault.extraArgs or keyvault.env if it sets the default reconcile policy.
unrestricted: []

# Make `helm template` print the CRDs, as --include-crds does.
templateCRDs: false
# The three kinds of AWS identity whose names CAPA has too. Turn them off for broker.aws.identities=capa.
awsIdentityCRDs:
  enabled: true

# For the calls of both components to the clouds. The API server, Services and loopback are reached directly.
httpProxy:
  url: ""     # http://HOST:PORT
  secret: ""  # Or a Secret with the key url, if the URL holds a password.
  noProxy: []  # More hosts, domains and CIDRs to reach directly.

tls:
  # Callers are named spiffe://TRUST-DOMAIN/ns/NAMESPACE/sa/NAME.
  trustDomain: cluster.local
  # Your own Secrets, each with tls.crt, tls.key and ca.crt, in place of cert-manager.
  secrets:
    broker: ""
    keyvault: ""
  # A ConfigMap whose ca.crt is trusted in place of the Secrets'.
  caConfigMap: ""
  certManager:
    # {kind, name, group} of your own issuer. Empty: a CA that only this namespace can use.
    issuerRef: {}
    # Anyone who can use the issuer can get any caller's name. For any kind except
    # Issuer, set this to confirm that a policy restricts the names.
    issuerRestrictsNames: false
    duration: 720h
    # {namespace, serviceAccount} of callers to issue a certificate for, in this namespace.
    callers: []

# Let pods exchange a ServiceAccount token for a client certificate, on port 8444.
enrollment:
  enabled: false
  # Your own Secret with the signing CA, as tls.crt and tls.key. Empty: cert-manager makes one.
  # It must not be the CA of the certificates above.
  caSecret: ""
  audience: credbroker-enroll
  duration: 1h

# Add the proxy to each pod that has the label credbroker.dev/inject. It needs enrollment, and the API MutatingAdmissionPolicy.
injection:
  enabled: false
  ca: ""  # The broker's public CA: --set-file injection.ca=ca.crt

# Answer AWS's AssumeRoleWithWebIdentity for pods and controllers, on port 8445.
sts:
  enabled: false
  audience: credbroker-sts

# Answer Azure SDKs' sign-ins by workload identity, on port 8446.
entra:
  enabled: false
  audience: credbroker-entra

broker:
  replicas: 2
  autoscaling:
    enabled: false  # From `replicas` up.
    maxReplicas: 6
    targetCPUUtilizationPercentage: 70
  # How long a replica keeps serving after SIGTERM. It must be longer than the cluster's
  # DNS cache, often 30 s, so that clients find the next replica before this one stops.
  shutdownDelaySeconds: 35
  maxStaleness: 15m
  writeStatus: true
  # Tell each credential's owner of its problems, with Kubernetes Events.
  writeEvents: false
  # The only ServiceAccounts whose tokens the broker may request. Empty: none.
  # "*" means any, which gives the broker every right that those ServiceAccounts have.
  federationServiceAccounts: [aso-workload, aws-workload]
  # Outside its own namespace, the broker may read only aso-credential and these Secrets. Empty: every Secret.
  secretNames: []
  otlpEndpoint: ""

  azure:
    cloud: public
    # {authorityHost, armEndpoint, armAudience}, which take the place of `cloud`.
    endpoints: {}
    globalSecret: ""  # NAMESPACE/NAME; default: aso-controller-settings in this namespace
    # {kind, group, resource} of owners that may be between an object and its resource group.
    extraOwnerKinds: []
    # The audience of tenants' tokens for Entra ID. Empty: that of the cloud.
    federationAudience: ""
    sharedFederation: []
    allowPodIdentity: false
  aws:
    region: ""
    identities: credbroker  # or capa
    secretNamespace: capa-system  # where the Secrets of CAPA's static identities are
    audiences: [sts.amazonaws.com]
    createControllerIdentity: false

  # The broker's own cloud identity. By default it has none.
  identity:
    # Mount a token for Entra ID, for the global credential and for sharedFederation.
    azureWorkloadIdentity: false
    # Assume this role by web identity, as AWSClusterControllerIdentity/default, which must exist.
    awsRoleARN: ""
    # Let the node's role be that identity instead.
    awsInstanceMetadata: false

  logLevel: info
  # The limit holds 100,000 tenants. Raise the request past 10,000: see docs/background/performance.md.
  # A node short of memory first evicts pods that exceed their request.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []
  serviceAccountAnnotations: {}

keyvault:
  enabled: true
  replicas: 1  # One is the leader, and any others wait.
  # Goes into each vault's owner tag. Empty or "default" means the UID of kube-system.
  clusterName: ""
  # Get the client certificate by enrollment, and not from a Secret.
  enroll: false
  syncPeriod: 5m
  # The reconciler's CallerGrant: Azure Resource Manager only, and never AWS.
  grant:
    create: true
    allowGlobal: false
    allowIdentities: []  # Names of AzureSharedIdentity objects, or "*".
    namespaceSelector: {}  # Empty: every namespace that is served.

  logLevel: info
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []
  serviceAccountAnnotations: {}

# For the pods of both.
pods:
  labels: {}
  annotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}  # Merged with a preference for different nodes.
  # The user and group. Set it to null where the cluster assigns them.
  runAs: 65532

# Each list holds NetworkPolicy peers. An empty one admits nobody.
networkPolicy:
  enabled: true
  # Who may reach the broker's ports, besides the reconciler. They must still authenticate.
  callers:
  - namespaceSelector: {}
  scrapers:
  - namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Egress rules, for DNS, the API server and the clouds. Empty: egress is not limited.
  egress: []

# For the Prometheus operator.
podMonitor:
  enabled: false
  labels: {}

# ClusterRoles for people, bound to nobody.
userRoles:
  enabled: true
