{{- /* A value as a CEL literal. The items of a CEL list or map must have one type, so each is dyn. */}}
{{- define "credbroker.cel" }}
{{- $items := list }}
{{- if kindIs "map" . }}
{{- range $key, $value := . }}{{ $items = append $items (printf "%s: dyn(%s)" (toJson $key) (include "credbroker.cel" $value)) }}{{ end }}
{{- printf "{%s}" (join ", " $items) }}
{{- else if kindIs "slice" . }}
{{- range . }}{{ $items = append $items (printf "dyn(%s)" (include "credbroker.cel" .)) }}{{ end }}
{{- printf "[%s]" (join ", " $items) }}
{{- else }}
{{- toJson . }}
{{- end }}
{{- end }}

{{- /* A CEL list that joins one field of the parts that apply, from a list of the parts and the field. */}}
{{- define "credbroker.joinParts" }}
{{- $field := last . }}
{{- $terms := list }}
{{- range $part := first . }}
{{- with get $part $field }}
{{- $applies := printf "object.metadata.labels['credbroker.dev/inject'] in %s" (toJson $part.labelValues) }}
{{- with $part.annotation }}{{ $applies = printf "%s && object.metadata.?annotations[?%s].hasValue()" $applies (toJson .) }}{{ end }}
{{- $terms = append $terms (printf "(%s ? %s : [])" $applies (include "credbroker.cel" .)) }}
{{- end }}
{{- end }}
{{- join " + " $terms | toJson }}
{{- end }}

{{- if (.Values.injection).enabled }}
{{- $name := include "credbroker.name" . }}
{{- $policy := printf "%s.%s.inject" $name .Release.Namespace }}
{{- $sidecar := .Files.Get "files/sidecar.yaml"
  | replace "<image>" (include "credbroker.image" . | toJson)
  | replace "<audience>" (include "credbroker.enrollmentAudience" . | toJson)
  | replace "<broker>" (printf "%s-headless.%s.svc:8443" $name .Release.Namespace | toJson)
  | replace "<server-name>" (printf "%s.%s.svc" $name .Release.Namespace | toJson)
  | fromYaml }}

{{- /* Any other text, such as a private key, would be copied into every tenant's pods. */}}
{{- $certificate := `-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----` }}
{{- $ca := .Values.injection.ca | default "" | replace "\r" "" }}
{{- if or (not (regexMatch $certificate $ca)) (contains "PRIVATE KEY" $ca) }}
{{- fail "injection.ca must hold the broker's CA as PEM certificates, and no key: add --set-file injection.ca=ca.crt" }}
{{- end }}
{{- $ca = print (regexFindAll $certificate $ca -1 | join "\n") "\n" }}

{{- $version := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}{{ $version = . }}{{ end }}
{{- end }}
{{- if not $version }}
{{- fail "injection.enabled needs the API MutatingAdmissionPolicy, which this cluster lacks: use `credbroker inject`. For `helm template`, add --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
{{ include "credbroker.metadata" (list . $policy "") }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    objectSelector:
      matchExpressions:
      - {key: credbroker.dev/inject, operator: In, values: [azure, aws, both]}
  matchConditions:
  - name: has-no-sidecar
    expression: "!object.spec.?initContainers.orValue([]).exists(c, c.name == '{{ $sidecar.container.name }}')"
  variables:
  {{- range list "args" "env" "appEnv" }}
  - name: {{ . }}
    expression: {{ include "credbroker.joinParts" (list $sidecar.parts .) }}
  {{- end }}
  - name: noProxy
    expression: "['NO_PROXY', 'no_proxy']"
  mutations:
  {{- range list "initContainers" "containers" }}
  {{- /* internal/inject/environment.go has the same rules. */}}
  - patchType: JSONPatch
    jsonPatch:
      expression: |
        object.spec.?{{ . }}.orValue([]).transformList(i, c, [c.?env.orValue([])].map(own,
          JSONPatch{op: "add", path: "/spec/{{ . }}/" + string(i) + "/env", value:
            (own.exists(v, v.name in variables.noProxy && v.?value.orValue("") == "*") ? own :
              own.map(v, v.name in variables.noProxy && !has(v.valueFrom)
                ? dyn({"name": string(v.name), "value": (has(v.value) ? string(v.value) + "," : "") + {{ toJson $sidecar.loopback }}})
                : dyn(v))
              + variables.noProxy.filter(name, !own.exists(v, v.name == name)).map(name, dyn({"name": name, "value":
                variables.noProxy.filter(other, has(c.envFrom) || own.exists(v, v.name == other)).map(other, "$(" + other + "),").join()
                + {{ toJson $sidecar.loopback }}})))
            + variables.appEnv.filter(added, !own.exists(v, v.name == added.name))})[0])
  {{- end }}
  - patchType: JSONPatch
    jsonPatch:
      expression: |
        (has(object.metadata.annotations) ? [] : [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}])
        + (has(object.spec.initContainers) ? [] : [JSONPatch{op: "add", path: "/spec/initContainers", value: []}])
        + (has(object.spec.volumes) ? [] : [JSONPatch{op: "add", path: "/spec/volumes", value: []}])
        + [
          JSONPatch{op: "add", path: "/metadata/annotations/credbroker.dev~1ca", value: {{ toJson $ca }}},
          JSONPatch{op: "add", path: "/spec/volumes/-", value: {{ include "credbroker.cel" $sidecar.volume }}},
          JSONPatch{op: "add", path: "/spec/initContainers/0", value: {{ include "credbroker.cel" $sidecar.container }}},
          JSONPatch{op: "add", path: "/spec/initContainers/0/args", value: variables.args},
          JSONPatch{op: "add", path: "/spec/initContainers/0/env", value: variables.env}
        ]
        + (object.spec.?securityContext.?runAsUser.orValue(1) != 0 ? [] :
          [JSONPatch{op: "add", path: "/spec/initContainers/0/securityContext/runAsUser", value: {{ toJson $sidecar.nonRootUser }}}])
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
{{ include "credbroker.metadata" (list . $policy "") }}
spec:
  policyName: {{ $policy }}
  {{- with .Values.watchNamespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "credbroker.metadata" (list . $policy "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
  - name: is-meant-to-have-the-sidecar
    expression: |
      object.metadata.?labels.orValue({}).exists(key, key.matches({{ toJson $sidecar.patterns.meant }}))
      || object.metadata.?annotations.orValue({}).exists(key, key.matches({{ toJson $sidecar.patterns.meant }}))
  variables:
  - name: clouds
    expression: object.metadata.?labels[?'credbroker.dev/inject'].orValue('')
  validations:
  - expression: variables.clouds in ['azure', 'aws', 'both']
    message: {{ toJson $sidecar.refusals.label }}
  - expression: "!object.spec.?hostNetwork.orValue(false)"
    message: {{ toJson $sidecar.refusals.hostNetwork }}
  - expression: |
      variables.clouds == 'azure'
      || object.metadata.?annotations[?'credbroker.dev/aws-identity'].orValue('').matches({{ toJson $sidecar.patterns.awsIdentity }})
    message: {{ toJson $sidecar.refusals.awsIdentity }}
  - expression: variables.clouds != 'azure' || !object.metadata.?annotations[?'credbroker.dev/aws-identity'].hasValue()
    message: {{ toJson $sidecar.refusals.unusedAWSIdentity }}
  - expression: |
      !object.metadata.?labels.orValue({}).exists(key, key.matches({{ toJson $sidecar.patterns.credentialFrom }}))
      && !object.metadata.?annotations.orValue({}).exists(key,
        key != 'serviceoperator.azure.com/credential-from' && key.matches({{ toJson $sidecar.patterns.credentialFrom }}))
    message: {{ toJson $sidecar.refusals.credentialFrom }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "credbroker.metadata" (list . $policy "") }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
