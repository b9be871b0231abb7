# One of each kind of AWS identity, for a namespace called "test".
apiVersion: v1
kind: Namespace
metadata:
  name: test
  labels:
    cluster.x-k8s.io/ns: testlabel
---
# The broker's own credentials, for every namespace. A role with no
# sourceIdentityRef is assumed with them.
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterControllerIdentity
metadata:
  name: default
spec:
  allowedNamespaces:
    all: true
---
# Static keys, for namespaces with a label.
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterStaticIdentity
metadata:
  name: test-account
spec:
  secretRef:
    name: test-account-creds
    namespace: credbroker-system
  allowedNamespaces:
    selector:
      matchLabels:
        cluster.x-k8s.io/ns: testlabel
---
apiVersion: v1
kind: Secret
metadata:
  name: test-account-creds
  namespace: credbroker-system
stringData:
  AccessKeyID: AKIAEXAMPLEEXAMPLE00
  SecretAccessKey: replace-with-the-secret-access-key
---
# A role, assumed with those keys. All but allowedNamespaces and roleARN is optional.
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterRoleIdentity
metadata:
  name: test-account-role
spec:
  allowedNamespaces:
    list:
      - test
  roleARN: arn:aws:iam::123456789012:role/CAPARole
  sessionName: cluster-spinner.example.com
  durationSeconds: 900
  externalID: agreed-with-the-account-owner
  policyARNs:
    - arn:aws:iam::123456789012:policy/RestrictedCAPAPolicy
  inlinePolicy: '{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "ec2:*", "Resource": "*"}]}'
  tags:
    company: acme industries
    product: cluster-spinner
  transitiveTags: [company, product]
  sourceIdentityRef:
    kind: AWSClusterStaticIdentity
    name: test-account
---
# A role that the tenant sets up for itself, assumed with a ServiceAccount's token.
apiVersion: credbroker.dev/v1alpha1
kind: AWSServiceAccountIdentity
metadata:
  name: test-service-account
  namespace: test
spec:
  roleARN: arn:aws:iam::123456789012:role/TenantRole
  serviceAccountName: aws-workload
  audiences: [sts.amazonaws.com]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aws-workload
  namespace: test
