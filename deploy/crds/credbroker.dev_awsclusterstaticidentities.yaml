---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move-hierarchy: ""
  name: awsclusterstaticidentities.credbroker.dev
spec:
  group: credbroker.dev
  names:
    categories:
    - credbroker
    kind: AWSClusterStaticIdentity
    listKind: AWSClusterStaticIdentityList
    plural: awsclusterstaticidentities
    singular: awsclusterstaticidentity
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.secretRef.name
      name: Secret
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AWSClusterStaticIdentity is an access key kept in a Secret.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: AWSClusterStaticIdentitySpec locates the keys and says who
              may use them.
            properties:
              allowedNamespaces:
                description: AllowedNamespaces may use this identity. Absent means
                  none.
                nullable: true
                properties:
                  all:
                    description: All admits every namespace. It cannot be combined
                      with list or selector.
                    nullable: true
                    type: boolean
                  list:
                    description: List names namespaces.
                    items:
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    nullable: true
                    type: array
                  selector:
                    description: Selector matches namespaces by label. An empty selector
                      matches none.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: MatchExpressions are requirements that a namespace
                          must meet.
                        items:
                          description: LabelRequirement is a condition on one label.
                          properties:
                            key:
                              description: Key is the label's key.
                              type: string
                            operator:
                              description: Operator is In, NotIn, Exists or DoesNotExist.
                              type: string
                            values:
                              description: Values are those for In or NotIn.
                              items:
                                type: string
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        nullable: true
                        type: array
                      matchLabels:
                        description: MatchLabels are labels that a namespace must
                          have, with their values.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: 'would lose a term, as it does when a value is blank:
                        to match more on purpose, put the expression {key: kubernetes.io/metadata.name,
                        operator: Exists} in its place'
                      rule: 'oldSelf != oldSelf || [(has(self.matchLabels) ? size(dyn(self.matchLabels))
                        : 0) + (has(self.matchExpressions) ? size(self.matchExpressions)
                        : 0)].all(terms, terms == 0 || terms >= (has(oldSelf.matchLabels)
                        ? size(dyn(oldSelf.matchLabels)) : 0) + (has(oldSelf.matchExpressions)
                        ? size(oldSelf.matchExpressions) : 0))'
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              partition:
                description: |-
                  Partition is the one that the keys belong to, such as aws-cn. It defaults to
                  that of the broker's region.
                enum:
                - aws
                - aws-cn
                - aws-us-gov
                - aws-eusc
                - aws-iso
                - aws-iso-b
                - aws-iso-e
                - aws-iso-f
                type: string
              secretRef:
                description: |-
                  SecretRef is a Secret with AccessKeyID, SecretAccessKey and, optionally,
                  SessionToken.
                properties:
                  name:
                    description: Name is the Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  namespace:
                    description: Namespace defaults to the broker's.
                    nullable: true
                    pattern: ^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$
                    type: string
                required:
                - name
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has a key that is blank, or is not one of name, namespace
                  rule: size(dyn(self)) <= size([has(self.name), has(self.__namespace__)].filter(set,
                    set))
                - message: 'namespace would be lost: write the namespace of the Secret,
                    also if it is that of the broker'
                  rule: has(self.__namespace__) && self.__namespace__ != "" || !has(oldSelf.__namespace__)
                    || oldSelf.__namespace__ == ""
            required:
            - secretRef
            type: object
            x-kubernetes-validations:
            - message: 'allowedNamespaces would become {}, which admits every namespace:
                for none, write list: []; for all, write all: true'
              rule: '!has(self.allowedNamespaces) || size(dyn(self.allowedNamespaces))
                > 0 || has(oldSelf.allowedNamespaces) && size(dyn(oldSelf.allowedNamespaces))
                == 0'
          status:
            description: |-
              Status says whether the broker can use an identity or a grant. It is written only
              under --write-status. Serving reads only the condition JumpRole.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, which is True when the object is valid and all that
                  it refers to exists. It does not say that the cloud accepts the credential.
                  A role also has JumpRole once another has been assumed with it.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
