{{- if not .Values.tls.secrets.broker }}
{{- $name := include "credbroker.name" . }}
{{- $namespace := .Release.Namespace }}
{{- $settings := .Values.tls.certManager }}
{{- $issuer := $settings.issuerRef | default (dict "kind" "Issuer" "name" $name) }}
{{- if not $settings.issuerRef }}
{{- /* An Issuer signs only for its own namespace, so no tenant can ask it for a name. */}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "credbroker.metadata" (list . (print $name "-root") $namespace) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "credbroker.metadata" (list . (print $name "-ca") $namespace) }}
spec:
  secretName: {{ $name }}-ca
  isCA: true
  commonName: credbroker CA
  duration: 87600h
  # With the same key, what the old CA certificate signed stays valid under the new.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "credbroker.metadata" (list . $name $namespace) }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}

{{- $hosts := list }}
{{- range list $name (print $name "-headless") }}
{{- $hosts = concat $hosts (list . (print . "." $namespace) (print . "." $namespace ".svc") (print . "." $namespace ".svc." $.Values.clusterDomain)) }}
{{- end }}
{{- $certificates := dict $name (dict "dnsNames" $hosts) }}
{{- if .Values.keyvault.enabled }}
{{- $_ := set $certificates (print $name "-keyvault") (dict "uris" (list (include "credbroker.keyvaultCaller" .))) }}
{{- end }}
{{- range $settings.callers }}
{{- /* A namespace has no dot, so no two callers share a name. */}}
{{- $_ := set $certificates (print $name "." .namespace "." .serviceAccount) (dict "uris" (list (include "credbroker.caller" (list $ .namespace .serviceAccount)))) }}
{{- end }}

{{- range $certificate, $names := $certificates }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "credbroker.metadata" (list $ $certificate $namespace) }}
spec:
  secretName: {{ $certificate }}-tls
  {{- toYaml $names | nindent 2 }}
  usages: [digital signature, {{ hasKey $names "uris" | ternary "client" "server" }} auth]
  duration: {{ $settings.duration }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
