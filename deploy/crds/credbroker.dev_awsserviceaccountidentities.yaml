---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move-hierarchy: ""
  name: awsserviceaccountidentities.credbroker.dev
spec:
  group: credbroker.dev
  names:
    categories:
    - credbroker
    kind: AWSServiceAccountIdentity
    listKind: AWSServiceAccountIdentityList
    plural: awsserviceaccountidentities
    singular: awsserviceaccountidentity
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.roleARN
      name: Role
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
        description: |-
          AWSServiceAccountIdentity is an IAM role, assumed with the token of a
          ServiceAccount. Only its own namespace can use it, so tenants may create it.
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
            description: |-
              AWSServiceAccountIdentitySpec holds the parameters of
              sts:AssumeRoleWithWebIdentity.
            properties:
              audiences:
                description: |-
                  Audiences default to sts.amazonaws.com. Each must be one of the broker's
                  --aws-audiences.
                items:
                  minLength: 1
                  type: string
                type: array
              durationSeconds:
                description: |-
                  DurationSeconds is a session's life, from 900 to 43200. It defaults to 3600,
                  which is also the most that STS allows when the source is itself a role.
                format: int32
                maximum: 43200
                minimum: 900
                nullable: true
                type: integer
              expirationSeconds:
                description: |-
                  ExpirationSeconds is the life of the ServiceAccount's token, from 600 to
                  86400. It is used once and never handed out, so it defaults to 600.
                format: int32
                maximum: 86400
                minimum: 600
                type: integer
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
              serviceAccountName:
                description: |-
                  ServiceAccountName defaults to the identity's name. It must be one of the
                  broker's --federation-service-accounts.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              sessionName:
                description: |-
                  SessionName defaults to "credbroker-" and the identity's name, cut to fit.
                  "{namespace}" stands for the target's namespace.
                maxLength: 512
                pattern: ^([\w+=,.@-]{2,64}|[\w+=,.@-]{0,62}(\{namespace\}[\w+=,.@-]{0,62})+)?$
                type: string
            required:
            - roleARN
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: has a key that is blank, or is not one of roleARN, sessionName,
                durationSeconds, inlinePolicy, policyARNs, serviceAccountName, audiences,
                expirationSeconds
              rule: size(dyn(self)) <= size([has(self.roleARN), has(self.sessionName),
                has(self.durationSeconds), has(self.inlinePolicy), has(self.policyARNs),
                has(self.serviceAccountName), has(self.audiences), has(self.expirationSeconds)].filter(set,
                set))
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
