# What the label credbroker.dev/inject adds to a pod. The chart's policy and `credbroker inject` both
# read this file, after they replace each <placeholder>.

# The first init container. Its args and env come from `parts`.
container:
  name: credbroker-proxy
  image: <image>
  restartPolicy: Always
  # There is no readiness probe, so that a refusal does not make a running app unready.
  startupProbe:
    httpGet: {path: /startupz, port: 18182}
    periodSeconds: 1
    timeoutSeconds: 5
    failureThreshold: 300
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {cpu: 250m, memory: 128Mi}
  securityContext:
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
  - {name: credbroker-proxy, mountPath: /var/run/credbroker, readOnly: true}

# The sidecar's user in a pod that runs as root. Elsewhere it is left to the pod, or to the cluster.
nonRootUser: 65532

volume:
  name: credbroker-proxy
  projected:
    sources:
    - serviceAccountToken: {path: token, audience: <audience>, expirationSeconds: 3600}
    - downwardAPI:
        items:
        - {path: ca.crt, fieldRef: {fieldPath: "metadata.annotations['credbroker.dev/ca']"}}
        - {path: pod-uid, fieldRef: {fieldPath: metadata.uid}}

# A part applies if the label has one of its values, and the pod has its annotation, if it names one.
# The kubelet passes on an annotation's value, and never expands it. appEnv is for all other containers.
parts:
- labelValues: [azure, aws, both]
  args:
  - proxy
  - --http-listen=127.0.0.1:18181
  - --ops-listen=:18182
  - --auth-token-file=/var/run/credbroker/pod-uid
  # Variables, so that `kubectl exec ... credbroker explain` has them too.
  env:
  - {name: CREDBROKER_BROKER, value: <broker>}
  - {name: CREDBROKER_SERVER_NAME, value: <server-name>}
  - {name: CREDBROKER_CA, value: /var/run/credbroker/ca.crt}
  - {name: CREDBROKER_ENROLL_TOKEN_FILE, value: /var/run/credbroker/token}
  - {name: CREDBROKER_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
- labelValues: [azure, both]
  args: [--azure]
  appEnv:
  - {name: IDENTITY_ENDPOINT, value: "http://127.0.0.1:18181/azure"}
  - {name: IDENTITY_HEADER, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
- labelValues: [azure, both]
  annotation: serviceoperator.azure.com/credential-from
  args: [--credential-from=$(CREDENTIAL_FROM)]
  env:
  - {name: CREDENTIAL_FROM, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['serviceoperator.azure.com/credential-from']"}}}
- labelValues: [aws, both]
  args: [--aws, --identity=$(AWS_IDENTITY)]
  env:
  - {name: AWS_IDENTITY, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['credbroker.dev/aws-identity']"}}}
  appEnv:
  - {name: AWS_CONTAINER_CREDENTIALS_FULL_URI, value: "http://127.0.0.1:18181/aws"}
  - {name: AWS_CONTAINER_AUTHORIZATION_TOKEN, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
  # A refusal must not lead to the node's role.
  - {name: AWS_EC2_METADATA_DISABLED, value: "true"}

# Added to NO_PROXY and no_proxy. Otherwise an SDK would call the sidecar through the pod's HTTP proxy.
loopback: 127.0.0.1,localhost

patterns:
  # A pod with such a label or annotation was meant to get the sidecar.
  meant: '(?i)^cred.?br[^/]*/(inj|i[nj][a-z]*ct|aws-identity)'
  awsIdentity: '^AWS(ClusterRole|ClusterStatic|ClusterController|ServiceAccount)Identity/[a-z0-9][-.a-z0-9]*$'
  # If this name were misspelt, the pod would get its namespace's credential.
  credentialFrom: '(?i)cred[a-z]*.?f[ro]{2}m$|^serviceoperator[.]azure[.]com/'

refusals:
  label: the pod must have the label credbroker.dev/inject, spelt exactly so, with the value azure, aws or both
  hostNetwork: a pod with hostNetwork cannot have the proxy, since every process on the node could reach it
  awsIdentity: >-
    the pod must have the annotation credbroker.dev/aws-identity, as KIND/NAME, such as AWSClusterRoleIdentity/prod
    or AWSServiceAccountIdentity/aws-workload
  unusedAWSIdentity: the pod names an AWS identity, so its label credbroker.dev/inject must be aws or both
  credentialFrom: name the pod's Azure Secret in the annotation serviceoperator.azure.com/credential-from, spelt exactly so
