# Unmodified AWS and Azure SDKs in the app get team-a's tokens from the proxy, which the label adds.
# It needs the chart's injection.enabled, or `credbroker inject`: see docs/how-to/proxy.md. Replace the image.
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, namespace: team-a}
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app, credbroker.dev/inject: both}
      annotations: {credbroker.dev/aws-identity: AWSServiceAccountIdentity/aws-workload}
    spec:
      containers:
      - name: app
        image: your-app
        env:
        - {name: AWS_REGION, value: eu-west-1}
        - {name: AWS_DEFAULT_REGION, value: eu-west-1}  # boto3 reads only this one.
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata: {name: team-a-app}
spec:
  callers: [spiffe://cluster.local/ns/team-a/sa/default]
  allowEnrollment: true
  namespaces: {list: [team-a]}
  azure: {}
  aws: {}
