apiVersion: v2
name: credbroker
description: Hands Azure and AWS tokens to Kubernetes controllers over mTLS
type: application
# make dist sets both versions.
version: 0.0.0-dev
appVersion: 0.0.0-dev
# The suffix admits versions such as 1.29.0-eks-5e0fdde.
kubeVersion: ">=1.29.0-0"
dependencies:
- {name: aws-identity-crds, version: 1.0.0, alias: awsIdentityCRDs, condition: awsIdentityCRDs.enabled}
