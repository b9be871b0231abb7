# Values that reach the chart's other branches. A namespace's name may look like a number.
image: {repository: "localhost:5000/credbroker", tag: "1", pullSecrets: [pull]}
watchNamespaces: [team-a, "2024"]
tls:
  caConfigMap: bundle
  certManager:
    issuerRef: {kind: ClusterIssuer, name: spiffe}
    issuerRestrictsNames: true
    callers: [{namespace: team-a, serviceAccount: app}]
enrollment: {enabled: true, audience: "enroll:here", duration: 30m}
sts: {enabled: true, audience: "sts:here"}
entra: {enabled: true, audience: "entra:here"}
broker:
  autoscaling: {enabled: true}
  shutdownDelaySeconds: 0
  writeEvents: true
  azure:
    cloud: usgov
    globalSecret: aso-system/aso-controller-settings
    extraOwnerKinds: [{kind: StorageAccount, group: storage.azure.com, resource: storageaccounts}]
    sharedFederation: ["*"]
    federationAudience: api://AzureADTokenExchange
    allowPodIdentity: true
  aws: {region: us-gov-west-1, identities: capa}
  identity: {azureWorkloadIdentity: true, awsRoleARN: "arn:aws-us-gov:iam::100000000000:role/broker"}
  extraArgs: [--cache-entries=100]
  env: [{name: GOMEMLIMIT, value: 900MiB}]
  volumes: [{name: extra, emptyDir: {}}]
  volumeMounts: [{name: extra, mountPath: /extra}]
  serviceAccountAnnotations: {note: "a: b"}
keyvault:
  replicas: 2
  enroll: true
  grant: {allowGlobal: true, allowIdentities: ["*"], namespaceSelector: {matchLabels: {vaults: "true"}}}
  env: [{name: GOGC, value: "50"}]
pods:
  labels: {team: platform}
  annotations: {note: "a: b"}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  priorityClassName: system-cluster-critical
  runAs: null
networkPolicy:
  callers: []
  scrapers: []
  egress: [{ports: [{port: 443}]}]
podMonitor: {enabled: true, labels: {release: prometheus}}
