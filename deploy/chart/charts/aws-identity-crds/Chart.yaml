apiVersion: v2
name: aws-identity-crds
description: The three CRDs whose kinds have the same names as CAPA's. Helm can leave out CRDs only as a subchart.
version: 1.0.0
