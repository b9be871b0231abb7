---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move-hierarchy: ""
  name: callergrants.credbroker.dev
spec:
  group: credbroker.dev
  names:
    categories:
    - credbroker
    kind: CallerGrant
    listKind: CallerGrantList
    plural: callergrants
    singular: callergrant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.callers
      name: Callers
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
          CallerGrant lets callers ask the broker for tokens. Nothing is allowed until a
          grant allows it, and one grant must cover the whole request.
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
            description: CallerGrantSpec says who may ask for what.
            properties:
              allowEnrollment:
                description: |-
                  AllowEnrollment lets the callers get their certificates by enrollment, and makes
                  this grant count for such certificates. Whoever can run a pod as a caller's
                  ServiceAccount then has the grant.
                type: boolean
              allowEntraAudience:
                description: |-
                  AllowEntraAudience also accepts, on that endpoint, a token with Entra's own
                  audience, as Azure Service Operator sends. Such a token opens only the shared
                  identities that azure.allowIdentities names without "*", and the Secrets that are
                  workload identity for the token's ServiceAccount.
                type: boolean
              allowEntraEndpoint:
                description: |-
                  AllowEntraEndpoint lets the callers' ServiceAccounts get this grant's Azure tokens
                  from the broker's Entra endpoint, each for its own namespace. That endpoint never
                  gives the global credential.
                type: boolean
              allowSTSEndpoint:
                description: |-
                  AllowSTSEndpoint lets the callers' ServiceAccounts get the roles in
                  awsRoleIdentities from the broker's STS endpoint, each for its own namespace.
                type: boolean
              allowStatus:
                description: |-
                  AllowStatus lets the callers see the state of the credentials that this grant
                  covers.
                type: boolean
              aws:
                description: AWS allows AWS credentials. Absent means none.
                properties:
                  allowSources:
                    description: |-
                      AllowSources also allows these sources, each as "Kind/name", or "*" for all.
                      A source is static keys, the controller identity, or a role that another
                      identity starts from: whoever holds it can assume every role behind it.
                    items:
                      pattern: ^(\*|AWSCluster(Controller|Static|Role)Identity/[a-z0-9]([-.a-z0-9]*[a-z0-9])?)$
                      type: string
                    type: array
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: 'has a key that is not one of allowSources: check its spelling
                    and its indentation'
                  rule: size(dyn(self)) <= size([has(self.allowSources)].filter(set,
                    set))
              awsRoleIdentities:
                description: |-
                  AWSRoleIdentities names AWSClusterRoleIdentity objects that are allowed. It never
                  allows a role that is the source of another. Beside aws, which allows every role,
                  it needs allowSTSEndpoint, and applies only to that endpoint. In a name,
                  "{namespace}" stands for the target's namespace.
                items:
                  maxLength: 253
                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*|([a-z0-9][-.a-z0-9]*)?\{namespace\}([-.a-z0-9]*[a-z0-9])?)$
                  type: string
                type: array
              awsSession:
                description: AWSSession narrows the sessions of the roles that this
                  grant allows.
                minProperties: 1
                nullable: true
                properties:
                  durationSeconds:
                    description: DurationSeconds is the longest that a session lasts.
                      It never lengthens one.
                    format: int32
                    maximum: 43200
                    minimum: 900
                    nullable: true
                    type: integer
                  inlinePolicy:
                    description: InlinePolicy is a JSON session policy, or "none".
                    maxLength: 2048
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a policy document in JSON, or none
                      rule: self == 'none' || self.matches(r'^(?s)\s*\{.*\}\s*$')
                  policyARNs:
                    description: PolicyARNs are managed session policies, or only
                      "none".
                    items:
                      maxLength: 2048
                      pattern: ^(none|arn:[a-z-]+:iam::(aws|\d{12}):policy/[!-~]+)$
                      type: string
                    maxItems: 10
                    minItems: 1
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has a key that is blank, or is not one of inlinePolicy,
                    policyARNs, durationSeconds
                  rule: size(dyn(self)) <= size([has(self.inlinePolicy), has(self.policyARNs),
                    has(self.durationSeconds)].filter(set, set))
                - message: 'inlinePolicy would be lost: to remove the policy, write
                    inlinePolicy: none'
                  rule: has(self.inlinePolicy) || !has(oldSelf.inlinePolicy) || oldSelf.inlinePolicy
                    == 'none'
                - message: 'policyARNs would be lost: to remove the policies, write
                    policyARNs: [none]'
                  rule: has(self.policyARNs) || !has(oldSelf.policyARNs) || oldSelf.policyARNs
                    == ['none']
                - message: 'durationSeconds would be lost: for the role''s own duration,
                    write 43200'
                  rule: has(self.durationSeconds) || !has(oldSelf.durationSeconds)
                    || oldSelf.durationSeconds == 43200
              azure:
                description: Azure allows Azure tokens. Absent means none.
                properties:
                  allowGlobal:
                    description: AllowGlobal also allows the global credential, however
                      a request reaches it.
                    type: boolean
                  allowIdentities:
                    description: |-
                      AllowIdentities also allows these AzureSharedIdentity objects, by name, or "*"
                      for all. In a name, "{namespace}" stands for the target's namespace.
                    items:
                      maxLength: 253
                      pattern: ^(\*|[a-z0-9]([-.a-z0-9]*[a-z0-9])?|([a-z0-9][-.a-z0-9]*)?\{namespace\}([-.a-z0-9]*[a-z0-9])?)$
                      type: string
                    type: array
                  scopes:
                    description: |-
                      Scopes are allowed besides Azure Resource Manager's, such as
                      "https://vault.azure.net/.default".
                    items:
                      maxLength: 512
                      pattern: ^[!-)+-~]+$
                      type: string
                    type: array
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: 'has a key that is not one of allowGlobal, allowIdentities,
                    scopes: check its spelling and its indentation'
                  rule: size(dyn(self)) <= size([has(self.allowGlobal), has(self.allowIdentities),
                    has(self.scopes)].filter(set, set))
              callers:
                description: |-
                  Callers are names as in client certificates: a URI SAN, a DNS SAN, or
                  "local:NAME" on a Unix socket. In a URI, "{namespace}" stands for one whole
                  path segment, equal to the target's namespace. The last segment may then be "*",
                  for any of that namespace's ServiceAccounts.
                items:
                  pattern: ^([!-)+-z|~]+|[!-)+-z|~]+://[!-)+-z|~]*/\{namespace\}(/[!-)+-z|~]*)?(/\*)?)$
                  type: string
                minItems: 1
                type: array
              explainOnly:
                description: |-
                  ExplainOnly gives no tokens, but allows Explain, also on behalf of other
                  callers. It suits people on call.
                nullable: true
                type: boolean
              logins:
                description: Logins also allows these logins, with the credentials
                  that the grant allows.
                properties:
                  clusters:
                    description: Clusters are the names of EKS or AKS clusters.
                    items:
                      maxLength: 512
                      pattern: ^[!-)+-~]+$
                      type: string
                    maxItems: 256
                    type: array
                  databases:
                    description: Databases are RDS databases, each as USER@HOST:PORT.
                    items:
                      maxLength: 512
                      pattern: ^[!-)+-~]+$
                      type: string
                    maxItems: 256
                    type: array
                  registries:
                    description: Registries are the hosts of ECR or ACR registries.
                    items:
                      maxLength: 512
                      pattern: ^[!-)+-~]+$
                      type: string
                    maxItems: 256
                    type: array
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: 'has a key that is not one of registries, clusters, databases:
                    check its spelling and its indentation'
                  rule: size(dyn(self)) <= size([has(self.registries), has(self.clusters),
                    has(self.databases)].filter(set, set))
              loginsOnly:
                description: LoginsOnly gives the logins, and never the token behind
                  them.
                nullable: true
                type: boolean
              namespaces:
                description: Namespaces are those that the callers may act for. Empty
                  means none.
                properties:
                  all:
                    description: All covers every namespace. It cannot be combined
                      with list or selector.
                    type: boolean
                  list:
                    description: List names namespaces.
                    items:
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    type: array
                  selector:
                    description: Selector matches namespaces by label. An empty selector
                      matches none.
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
                x-kubernetes-validations:
                - message: 'all cannot be combined with list: remove one'
                  rule: '!(has(self.all) && self.all && has(self.list) && size(self.list)
                    > 0)'
                - message: 'has a key that is not one of all, list, selector: check
                    its spelling and its indentation'
                  rule: size(dyn(self)) <= size([has(self.all), has(self.list), has(self.selector)].filter(set,
                    set))
            required:
            - callers
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: has a key that is blank, or is not one of callers, namespaces,
                azure, aws, awsRoleIdentities, awsSession, logins, loginsOnly, explainOnly,
                allowEnrollment, allowSTSEndpoint, allowEntraEndpoint, allowEntraAudience,
                allowStatus
              rule: size(dyn(self)) <= size([has(self.callers), has(self.namespaces),
                has(self.azure), has(self.aws), has(self.awsRoleIdentities), has(self.awsSession),
                has(self.logins), has(self.loginsOnly), has(self.explainOnly), has(self.allowEnrollment),
                has(self.allowSTSEndpoint), has(self.allowEntraEndpoint), has(self.allowEntraAudience),
                has(self.allowStatus)].filter(set, set))
            - message: 'explainOnly would be lost: to give tokens, write explainOnly:
                false'
              rule: has(self.explainOnly) || !has(oldSelf.explainOnly) || !oldSelf.explainOnly
            - message: 'loginsOnly would be lost: to give the tokens too, write loginsOnly:
                false'
              rule: has(self.loginsOnly) || !has(oldSelf.loginsOnly) || !oldSelf.loginsOnly
            - message: 'awsSession would be lost: first lift each of its fields, with
                inlinePolicy: none, policyARNs: [none] or durationSeconds: 43200'
              rule: has(self.awsSession) || !has(oldSelf.awsSession) || (!has(oldSelf.awsSession.inlinePolicy)
                || oldSelf.awsSession.inlinePolicy == 'none') && (!has(oldSelf.awsSession.policyARNs)
                || oldSelf.awsSession.policyARNs == ['none']) && (!has(oldSelf.awsSession.durationSeconds)
                || oldSelf.awsSession.durationSeconds == 43200)
            - message: 'aws allows every role, so awsRoleIdentities would limit nothing:
                remove aws'
              optionalOldSelf: true
              rule: '!(self.?aws.hasValue() && size(self.?awsRoleIdentities.orValue([]))
                > 0 && !self.?allowSTSEndpoint.orValue(false)) || oldSelf.?aws.hasValue()
                && size(oldSelf.?awsRoleIdentities.orValue([])) > 0 && !oldSelf.?allowSTSEndpoint.orValue(false)'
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
