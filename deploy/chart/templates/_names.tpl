{{/* The broker's name, and the prefix of all other names. It leaves room for "-keyvault". */}}
{{- define "credbroker.name" -}}
{{- $name := .Release.Name | replace "." "-" }}
{{- if not (and (contains "credbroker" $name) (regexMatch "^[a-z]" $name)) }}{{ $name = print "credbroker-" $name }}{{ end }}
{{- $name | trunc 54 | trimSuffix "-" }}
{{- end }}

{{/* The templates below that take a list expect the root and "broker" or "keyvault". */}}

{{- define "credbroker.componentName" -}}
{{ include "credbroker.name" (first .) }}{{ if eq (last .) "keyvault" }}-keyvault{{ end }}
{{- end }}

{{- define "credbroker.tlsSecret" -}}
{{ get (first .).Values.tls.secrets (last .) | default (print (include "credbroker.componentName" .) "-tls") }}
{{- end }}

{{- define "credbroker.image" -}}
{{ .Values.image.repository }}{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ end }}
{{- end }}

{{- define "credbroker.enrollmentSecret" -}}
{{ .Values.enrollment.caSecret | default (print (include "credbroker.name" .) "-enrollment-ca") }}
{{- end }}

{{/*
The ports that callers use, as a map from name to number. Here and elsewhere, (.Values.sts).enabled allows
for `helm upgrade --reuse-values`, which leaves out every key that the installed chart did not have.
*/}}
{{- define "credbroker.ports" -}}
grpc: 8443
{{- if (.Values.enrollment).enabled }}
enroll: 8444
{{- end }}
{{- if (.Values.sts).enabled }}
sts: 8445
{{- end }}
{{- if (.Values.entra).enabled }}
entra: 8446
{{- end }}
{{- end }}

{{/* Not empty if some port takes ServiceAccount tokens, as all but grpc do. */}}
{{- define "credbroker.reviewsTokens" -}}
{{ if omit (include "credbroker.ports" . | fromYaml) "grpc" }}true{{ end }}
{{- end }}

{{/* The flags and variables of an installed Deployment, as a JSON map from name to value, from a list of the root and its name. */}}
{{- define "credbroker.installedFlags" -}}
{{- $flags := dict }}
{{- range lookup "apps/v1" "Deployment" (first .).Release.Namespace (last .) | dig "spec" "template" "spec" "containers" list }}
{{- range .args }}
{{- $flag := splitn "=" 2 . }}
{{- $_ := set $flags $flag._0 $flag._1 }}
{{- end }}
{{- range .env }}
{{- $_ := set $flags .name .value }}
{{- end }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{- define "credbroker.enrollmentAudience" -}}
{{ .Values.enrollment.audience | default "credbroker-enroll" }}
{{- end }}

{{- define "credbroker.selector" -}}
app.kubernetes.io/name: credbroker
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* An object's metadata, from a list of the root, its name, and its namespace or "". */}}
{{- define "credbroker.metadata" -}}
{{- $ := first . -}}
metadata:
  name: {{ index . 1 | quote }}
  {{- with last . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    app.kubernetes.io/name: credbroker
    app.kubernetes.io/instance: {{ $.Release.Name | quote }}
    app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* A caller's name, from a list of the root, a namespace and a ServiceAccount. */}}
{{- define "credbroker.caller" -}}
spiffe://{{ (first .).Values.tls.trustDomain }}/ns/{{ index . 1 }}/sa/{{ last . }}
{{- end }}

{{- define "credbroker.keyvaultCaller" -}}
{{ include "credbroker.caller" (list . .Release.Namespace (include "credbroker.componentName" (list . "keyvault"))) }}
{{- end }}

{{/* From broker.azure. As in the broker, the ARM audience of custom endpoints selects the cloud. */}}
{{- define "credbroker.azureFederationAudience" -}}
{{- $cloud := .endpoints.armAudience | default .cloud | lower -}}
api://AzureADTokenExchange
{{- if regexMatch `^(usgov|https://management\.(core\.)?usgovcloudapi\.net/*)$` $cloud }}USGov{{ end }}
{{- if regexMatch `^(china|https://management\.(core\.)?chinacloudapi\.cn/*)$` $cloud }}China{{ end }}
{{- end }}
