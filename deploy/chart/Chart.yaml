apiVersion: v2
name: credbroker
description: Hands Azure and AWS tokens to Kubernetes controllers over mTLS
type: application
# make dist sets both versions.
version: 0.0.0-dev
appVersion: 0.0.0-dev
