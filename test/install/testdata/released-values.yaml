# The chart's defaults as they were released, which Helm stores with each install.
image:
  repository: credbroker
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
  pullSecrets: []
watchNamespaces: []
clusterDomain: cluster.local
templateCRDs: true
tls:
  trustDomain: cluster.local
  secrets: {broker: '', keyvault: ''}
  caConfigMap: ''
  certManager:
    issuerRef: {}
    issuerRestrictsNames: false
    duration: 720h
    callers: []
enrollment: {enabled: false, caSecret: '', audience: credbroker-enroll, duration: 1h}
sts: {enabled: false, audience: credbroker-sts}
broker:
  replicas: 2
  autoscaling: {enabled: false, maxReplicas: 6, targetCPUUtilizationPercentage: 70}
  shutdownDelaySeconds: 35
  maxStaleness: 15m
  writeStatus: true
  writeEvents: false
  federationServiceAccounts: [aso-workload, aws-workload]
  otlpEndpoint: ''
  azure:
    cloud: public
    endpoints: {}
    globalSecret: ''
    extraOwnerKinds: []
    sharedFederation: []
    allowPodIdentity: false
  aws:
    region: ''
    identities: credbroker
    secretNamespace: capa-system
    audiences: [sts.amazonaws.com]
    createControllerIdentity: false
  identity: {azureWorkloadIdentity: false, awsRoleARN: '', awsInstanceMetadata: false}
  logLevel: info
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []
  serviceAccountAnnotations: {}
keyvault:
  enabled: true
  replicas: 1
  clusterName: default
  enroll: false
  syncPeriod: 5m
  grant:
    create: true
    allowGlobal: false
    allowIdentities: []
    namespaceSelector: {}
  logLevel: info
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []
  serviceAccountAnnotations: {}
pods:
  labels: {}
  annotations: {}
  priorityClassName: ''
  nodeSelector: {}
  tolerations: []
  affinity: {}
  runAs: 65532
networkPolicy:
  enabled: true
  callers:
  - namespaceSelector: {}
  scrapers:
  - namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: monitoring}
  egress: []
podMonitor:
  enabled: false
  labels: {}
userRoles: {enabled: true}
