apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: awsclusters.example.credbroker.dev
spec:
  group: example.credbroker.dev
  scope: Namespaced
  names: {kind: AWSCluster, plural: awsclusters}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Allowed, type: string, jsonPath: '.status.conditions[?(@.type=="PrincipalUsageAllowed")].status'}
    - {name: Retrieved, type: string, jsonPath: '.status.conditions[?(@.type=="PrincipalCredentialRetrieved")].status'}
    - {name: Caller, type: string, jsonPath: .status.callerARN}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [region]
            properties:
              region: {type: string}
              accountID:
                description: The account that the identity must be in. By default, the first that it was in.
                type: string
                pattern: '^[0-9]{12}$'
              identityRef:
                description: By default, AWSClusterControllerIdentity/default.
                type: object
                required: [kind, name]
                properties:
                  kind: {type: string, minLength: 1}
                  name: {type: string, minLength: 1}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
