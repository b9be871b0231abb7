{{- if not .Values.tls.secrets.broker }}
{{- $name := include "credbroker.name" . }}
{{- $namespace := .Release.Namespace }}
{{- $settings := .Values.tls.certManager }}
{{- $issuer := $settings.issuerRef | default (dict "kind" "Issuer" "name" $name) }}

{{- /* The CAs to make, from the Secret's name to the common name. */}}
{{- $authorities := dict }}
{{- if not $settings.issuerRef }}
{{- $_ := set $authorities (print $name "-ca") "credbroker CA" }}
{{- end }}
{{- if and (.Values.enrollment).enabled (not (.Values.enrollment).caSecret) }}
{{- $_ := set $authorities (include "credbroker.enrollmentSecret" .) "credbroker enrollment CA" }}
{{- end }}
{{- if $authorities }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "credbroker.metadata" (list . (print $name "-root") $namespace) }}
spec:
  selfSigned: {}
{{- end }}
{{- range $secret, $commonName := $authorities }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "credbroker.metadata" (list $ $secret $namespace) }}
spec:
  secretName: {{ $secret }}
  isCA: true
  commonName: {{ $commonName }}
  duration: 87600h
  # A renewal keeps the key, so that certificates which were signed before it stay valid.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
{{- end }}

{{- if not $settings.issuerRef }}
{{- /* An Issuer signs only for its own namespace, so no tenant can ask it for a certificate. */}}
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
{{- /* With AZURE_REGIONAL_AUTHORITY_NAME, an Azure SDK is given the Service's name without its first label. */}}
{{- if (.Values.entra).enabled }}
{{- $hosts = append $hosts (print $namespace ".svc") }}
{{- end }}
{{- $certificates := dict $name (dict "dnsNames" $hosts) }}
{{- if and .Values.keyvault.enabled (not .Values.keyvault.enroll) }}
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
