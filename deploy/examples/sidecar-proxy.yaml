# The proxy as a native sidecar (Kubernetes 1.29 or later). Unmodified AWS and Azure
# SDKs in the app get team-a's tokens from the shared broker. The proxy enrolls with
# a token that only its own container has. Replace the images.
#
# It needs the chart's enrollment.enabled, the ConfigMap credbroker-trust (see
# docs/how-to/install.md), and a Secret with a random value:
#
#   kubectl --namespace team-a create secret generic app-proxy --from-literal=token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, namespace: team-a}
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      serviceAccountName: app
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
      - name: credbroker
        image: credbroker:0.0.0-dev
        restartPolicy: Always  # It starts before the app, and stops after it.
        args:
        - proxy
        - --http-listen=127.0.0.1:8181
        - --ops-listen=:9080
        - --auth-token-file=/etc/credbroker/proxy/token
        - --namespace=team-a
        - --azure
        - --aws
        - --identity=AWSServiceAccountIdentity/aws-workload
        # Variables, so that `kubectl exec ... credbroker explain` has them too.
        env:
        - {name: CREDBROKER_BROKER, value: "credbroker-headless.credbroker-system.svc:8443"}
        - {name: CREDBROKER_SERVER_NAME, value: credbroker.credbroker-system.svc}
        - {name: CREDBROKER_CA, value: /etc/credbroker/enroll/ca.crt}
        - {name: CREDBROKER_ENROLL_TOKEN_FILE, value: /etc/credbroker/enroll/token}
        # The app starts, and the pod is ready, only while the proxy has both tokens.
        startupProbe:
          httpGet: {path: /readyz, port: 9080}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 300
        readinessProbe:
          httpGet: {path: /readyz, port: 9080}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: enroll, mountPath: /etc/credbroker/enroll, readOnly: true}
        - {name: proxy, mountPath: /etc/credbroker/proxy, readOnly: true}
      containers:
      - name: app
        image: your-app
        env:
        # Without these, an SDK sends the auth token to the pod's HTTP proxy. Add your own hosts.
        - {name: NO_PROXY, value: "127.0.0.1,localhost"}
        - {name: no_proxy, value: "127.0.0.1,localhost"}
        - {name: AWS_REGION, value: eu-west-1}
        - {name: AWS_DEFAULT_REGION, value: eu-west-1}  # boto3 reads only this one.
        - {name: AWS_EC2_METADATA_DISABLED, value: "true"}  # A refusal must not lead to the node's role.
        - {name: AWS_CONTAINER_CREDENTIALS_FULL_URI, value: "http://127.0.0.1:8181/aws"}
        - {name: AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE, value: /etc/credbroker/proxy/token}
        - {name: IDENTITY_ENDPOINT, value: "http://127.0.0.1:8181/azure"}
        - name: IDENTITY_HEADER
          valueFrom:
            secretKeyRef: {name: app-proxy, key: token}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: proxy, mountPath: /etc/credbroker/proxy, readOnly: true}
      volumes:
      - name: enroll
        projected:
          sources:
          - serviceAccountToken: {path: token, audience: credbroker-enroll, expirationSeconds: 3600}
          - configMap: {name: credbroker-trust}
      - name: proxy
        secret: {secretName: app-proxy, defaultMode: 0440}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app, namespace: team-a}
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata: {name: team-a-app}
spec:
  callers: [spiffe://cluster.local/ns/team-a/sa/app]
  allowEnrollment: true
  namespaces: {list: [team-a]}
  azure: {}
  aws: {}
