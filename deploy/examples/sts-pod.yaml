# A pod with no sidecar, whose unmodified AWS SDK gets a session from the broker's STS
# endpoint. Replace the image and the role.
#
# It needs the chart's sts.enabled, the ConfigMap credbroker-trust (see docs/how-to/install.md),
# and an AWSClusterRoleIdentity "reports" that has this role and admits team-a.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports, namespace: team-a}
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      serviceAccountName: reports
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: reports
        image: your-app
        env:
        # The pod's HTTP proxy, if it has one, cannot reach the broker. Add your own hosts.
        - {name: NO_PROXY, value: credbroker.credbroker-system.svc}
        - {name: no_proxy, value: credbroker.credbroker-system.svc}
        - {name: AWS_REGION, value: eu-west-1}
        - {name: AWS_DEFAULT_REGION, value: eu-west-1}  # boto3 reads only this one.
        - {name: AWS_EC2_METADATA_DISABLED, value: "true"}  # A refusal must not lead to the node's role.
        - {name: AWS_ROLE_ARN, value: "arn:aws:iam::123456789012:role/reports"}
        - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /etc/credbroker/sts/token}
        - {name: AWS_ENDPOINT_URL_STS, value: "https://credbroker.credbroker-system.svc:8445"}
        # This makes a Go program trust the broker's CA too. boto3 and the AWS CLI need
        # AWS_CA_BUNDLE instead, with a file that holds that CA and the public ones.
        - {name: SSL_CERT_DIR, value: "/etc/credbroker/trust:/etc/ssl/certs"}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: token, mountPath: /etc/credbroker/sts, readOnly: true}
        - {name: trust, mountPath: /etc/credbroker/trust, readOnly: true}
      volumes:
      - name: token
        projected:
          sources:
          - serviceAccountToken: {path: token, audience: credbroker-sts, expirationSeconds: 3600}
      - name: trust
        configMap: {name: credbroker-trust}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: reports, namespace: team-a}
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata: {name: team-a-reports}
spec:
  callers: [spiffe://cluster.local/ns/team-a/sa/reports]
  allowSTSEndpoint: true
  namespaces: {list: [team-a]}
  awsRoleIdentities: [reports]
