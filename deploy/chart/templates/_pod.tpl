{{/* What the two components' pods share. Each takes a list of the root and "broker" or "keyvault". */}}

{{- define "credbroker.serviceAccount" -}}
{{- $ := first . -}}
apiVersion: v1
kind: ServiceAccount
{{ include "credbroker.metadata" (list $ (include "credbroker.componentName" .) $.Release.Namespace) }}
  {{- with (get $.Values (last .)).serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "credbroker.podMetadata" -}}
{{- $pods := (first .).Values.pods -}}
labels: {{- merge (include "credbroker.selector" . | fromYaml) $pods.labels | toYaml | nindent 2 }}
{{- with $pods.annotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "credbroker.pod" -}}
{{- $ := first . -}}
serviceAccountName: {{ include "credbroker.componentName" . }}
# A Service named credbroker would set CREDBROKER_ variables, which are read as flags.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with $.Values.pods.runAs }}
  runAsUser: {{ int . }}
  runAsGroup: {{ int . }}
  fsGroup: {{ int . }}
  {{- end }}
topologySpreadConstraints:
{{- $selector := include "credbroker.selector" . }}
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
- topologyKey: {{ . }}
  maxSkew: 1
  whenUnsatisfiable: ScheduleAnyway
  labelSelector:
    matchLabels: {{- $selector | nindent 6 }}
  # Otherwise the pods that a rollout is about to remove would count.
  matchLabelKeys: [pod-template-hash]
{{- end }}
{{- /* Where nodes have no zone label, the scheduler ignores both constraints above. */}}
{{- $node := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (fromYaml $selector)) }}
{{- $apart := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $node)) }}
affinity: {{ merge (deepCopy $.Values.pods.affinity) (dict "podAntiAffinity" $apart) | toJson }}
{{- range $key, $value := pick $.Values.pods "priorityClassName" "nodeSelector" "tolerations" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "credbroker.container" -}}
{{- $ := first . -}}
image: {{ include "credbroker.image" $ }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson (get $.Values (last .)).resources }}
terminationMessagePolicy: FallbackToLogsOnError
livenessProbe:
  httpGet: {path: /healthz, port: ops}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: ops}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/*
The variables for an HTTP proxy, from the root. The clouds speak HTTPS, so there is no HTTP_PROXY,
which would also catch the node's metadata service. Go never uses a proxy for loopback.
*/}}
{{- define "credbroker.proxyEnv" -}}
{{- $proxy := .Values.httpProxy | default dict }}
{{- if or $proxy.url $proxy.secret }}
- name: HTTPS_PROXY
  {{- with $proxy.secret }}
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
  {{- else }}
  value: {{ quote $proxy.url }}
  {{- end }}
- name: NO_PROXY
  value: {{ concat (list "$(KUBERNETES_SERVICE_HOST)" ".svc" (print "." .Values.clusterDomain)) ($proxy.noProxy | default list) | join "," | quote }}
{{- end }}
{{- end }}

{{- define "credbroker.tlsVolume" -}}
{{- $ := first . }}
{{- $enrolls := and (eq (last .) "keyvault") $.Values.keyvault.enroll }}
{{- /* A reconciler that enrolls has no Secret of its own, and mounts only ca.crt from the broker's. */}}
{{- $secret := include "credbroker.tlsSecret" (empty $enrolls | ternary . (list $ "broker")) -}}
- name: tls
  projected:
    {{- /* The files belong to root, so without an fsGroup they must be readable by all. */}}
    defaultMode: {{ if $.Values.pods.runAs }}288  # 0440{{ else }}292  # 0444{{ end }}
    sources:
    {{- if $enrolls }}
    - serviceAccountToken: {path: token, audience: {{ include "credbroker.enrollmentAudience" $ | quote }}, expirationSeconds: 3600}
    {{- else }}
    - secret:
        name: {{ $secret | quote }}
        items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
    {{- end }}
    - {{ if $.Values.tls.caConfigMap }}configMap{{ else }}secret{{ end }}:
        name: {{ $.Values.tls.caConfigMap | default $secret | quote }}
        items: [{key: ca.crt, path: ca.crt}]
    {{- if and (eq (last .) "broker") ($.Values.enrollment).enabled }}
    - secret:
        name: {{ include "credbroker.enrollmentSecret" $ | quote }}
        items: [{key: tls.crt, path: enrollment-ca.crt}, {key: tls.key, path: enrollment-ca.key}]
    {{- end }}
{{- end }}
