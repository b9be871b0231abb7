# Just enough of the shape of Cluster API Provider AWS's identities. Unlike ours,
# these schemas prune unknown keys and a null selector.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: awsclustercontrolleridentities.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Cluster
  names: {kind: AWSClusterControllerIdentity, plural: awsclustercontrolleridentities}
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              allowedNamespaces:
                type: object
                nullable: true
                properties:
                  list: {type: array, nullable: true, items: {type: string}}
                  selector:
                    type: object
                    x-kubernetes-map-type: atomic
                    properties:
                      matchLabels: {type: object, additionalProperties: {type: string}}
                      matchExpressions:
                        type: array
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key: {type: string}
                            operator: {type: string}
                            values: {type: array, items: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: awsclusterstaticidentities.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Cluster
  names: {kind: AWSClusterStaticIdentity, plural: awsclusterstaticidentities}
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              allowedNamespaces:
                type: object
                nullable: true
                properties:
                  list: {type: array, nullable: true, items: {type: string}}
                  selector:
                    type: object
                    x-kubernetes-map-type: atomic
                    properties:
                      matchLabels: {type: object, additionalProperties: {type: string}}
                      matchExpressions:
                        type: array
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key: {type: string}
                            operator: {type: string}
                            values: {type: array, items: {type: string}}
              secretRef: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: awsclusterroleidentities.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Cluster
  names: {kind: AWSClusterRoleIdentity, plural: awsclusterroleidentities}
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              allowedNamespaces:
                type: object
                nullable: true
                properties:
                  list: {type: array, nullable: true, items: {type: string}}
                  selector:
                    type: object
                    x-kubernetes-map-type: atomic
                    properties:
                      matchLabels: {type: object, additionalProperties: {type: string}}
                      matchExpressions:
                        type: array
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key: {type: string}
                            operator: {type: string}
                            values: {type: array, items: {type: string}}
              roleARN: {type: string}
              sessionName: {type: string}
              durationSeconds: {type: integer}
              inlinePolicy: {type: string}
              policyARNs: {type: array, items: {type: string}}
              externalID: {type: string}
              sourceIdentityRef:
                type: object
                properties:
                  kind: {type: string}
                  name: {type: string}
