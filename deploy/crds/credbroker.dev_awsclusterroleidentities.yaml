---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move-hierarchy: ""
  name: awsclusterroleidentities.credbroker.dev
spec:
  group: credbroker.dev
  names:
    categories:
    - credbroker
    kind: AWSClusterRoleIdentity
    listKind: AWSClusterRoleIdentityList
    plural: awsclusterroleidentities
    singular: awsclusterroleidentity
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.roleARN
      name: Role
      type: string
    - jsonPath: .spec.sourceIdentityRef.name
      name: Source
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
        description: AWSClusterRoleIdentity is an IAM role, assumed with another identity.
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
            description: AWSClusterRoleIdentitySpec holds the parameters of sts:AssumeRole.
            properties:
              allowedNamespaces:
                description: |-
                  AllowedNamespaces may use this identity. Absent means none.
                  Every source up the chain must admit the namespace too.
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
              durationSeconds:
                description: |-
                  DurationSeconds is a session's life, from 900 to 43200. It defaults to 3600,
                  which is also the most that STS allows when the source is itself a role.
                format: int32
                maximum: 43200
                minimum: 900
                nullable: true
                type: integer
              externalID:
                description: ExternalID is the value that the role's trust policy
                  expects.
                maxLength: 1224
                pattern: ^([\w+=,.@:/-]{2,})?$
                type: string
              inlinePolicy:
                description: InlinePolicy is a JSON policy that narrows the session,
                  or "none".
                maxLength: 2048
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: write a policy document in JSON, or none
                  rule: self == 'none' || self.matches(r'^(?s)\s*\{.*\}\s*$')
              policyARNs:
                description: PolicyARNs are managed policies that narrow the session.
                items:
                  maxLength: 2048
                  pattern: ^arn:[a-z-]+:iam::(aws|\d{12}):policy/[!-~]+$
                  type: string
                maxItems: 10
                nullable: true
                type: array
              roleARN:
                description: RoleARN is the role to assume.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: write arn:aws:iam::ACCOUNT:role/NAME, with a 12-digit account
                  rule: self.matches(r'^arn:aws(-cn|-us-gov|-eusc|-iso|-iso-[bef])?:iam::\d{12}:role/([!-~]{1,510}/)?[\w+=,.@-]{1,64}$')
              sessionName:
                description: |-
                  SessionName defaults to "credbroker-" and the identity's name, cut to fit.
                  "{namespace}" stands for the target's namespace.
                maxLength: 512
                pattern: ^([\w+=,.@-]{2,64}|[\w+=,.@-]{0,62}(\{namespace\}[\w+=,.@-]{0,62})+)?$
                type: string
              sourceIdentity:
                description: |-
                  SourceIdentity is recorded in CloudTrail. The trust policy must allow
                  sts:SetSourceIdentity. "{namespace}" stands for the target's namespace.
                maxLength: 512
                pattern: ^([\w+=,.@-]{2,64}|[\w+=,.@-]{0,62}(\{namespace\}[\w+=,.@-]{0,62})+)?$
                type: string
              sourceIdentityRef:
                description: |-
                  SourceIdentityRef is the cluster-scoped identity that assumes the role. It
                  defaults to the controller identity.
                nullable: true
                properties:
                  kind:
                    description: Kind is the identity's kind.
                    enum:
                    - AWSClusterControllerIdentity
                    - AWSClusterStaticIdentity
                    - AWSClusterRoleIdentity
                    type: string
                  name:
                    description: Name is the identity's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - kind
                - name
                type: object
              tags:
                additionalProperties:
                  type: string
                description: |-
                  Tags are session tags. The trust policy must allow sts:TagSession. In a value,
                  "{namespace}" stands for the target's namespace.
                maxProperties: 50
                nullable: true
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'a key is 1 to 128 letters, digits, spaces or _.:/=+@-,
                    and does not start with aws:'
                  rule: self.all(k, k.matches(r'^[\pL\pZ\pN_.:/=+@-]{1,128}$') &&
                    !k.matches('^(?i)aws:'))
              transitiveTags:
                description: TransitiveTags are the keys of the tags that pass on
                  down a chain.
                items:
                  maxLength: 128
                  minLength: 1
                  type: string
                maxItems: 50
                type: array
            required:
            - roleARN
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: has a key that is blank, or is not one of allowedNamespaces,
                roleARN, sessionName, durationSeconds, inlinePolicy, policyARNs, externalID,
                sourceIdentityRef, tags, transitiveTags, sourceIdentity
              rule: size(dyn(self)) <= size([true, has(self.roleARN), has(self.sessionName),
                has(self.durationSeconds), has(self.inlinePolicy), has(self.policyARNs),
                has(self.externalID), has(self.sourceIdentityRef), has(self.tags),
                has(self.transitiveTags), has(self.sourceIdentity)].filter(set, set))
            - message: 'allowedNamespaces would become {}, which admits every namespace:
                for none, write list: []; for all, write all: true'
              rule: '!has(self.allowedNamespaces) || size(dyn(self.allowedNamespaces))
                > 0 || has(oldSelf.allowedNamespaces) && size(dyn(oldSelf.allowedNamespaces))
                == 0'
            - message: 'sourceIdentityRef would be lost: to use the controller identity,
                name it'
              rule: has(self.sourceIdentityRef) || !has(oldSelf.sourceIdentityRef)
                || oldSelf.sourceIdentityRef.kind == 'AWSClusterControllerIdentity'
            - message: 'a tag would be lost: to remove one, first give it the value
                none'
              rule: '!has(oldSelf.tags) || oldSelf.tags.all(k, oldSelf.tags[k] in
                ["", ''none''] || has(self.tags) && k in self.tags && self.tags[k]
                != "")'
            - message: 'inlinePolicy would be lost: to remove the policy, write inlinePolicy:
                none'
              rule: has(self.inlinePolicy) || !has(oldSelf.inlinePolicy) || oldSelf.inlinePolicy
                == 'none'
            - message: 'policyARNs would be lost: to remove the policies, write policyARNs:
                []'
              rule: has(self.policyARNs) || !has(oldSelf.policyARNs) || size(oldSelf.policyARNs)
                == 0
            - message: 'durationSeconds would be lost: for longer sessions, write
                3600'
              rule: has(self.durationSeconds) || !has(oldSelf.durationSeconds) ||
                oldSelf.durationSeconds >= 3600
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
