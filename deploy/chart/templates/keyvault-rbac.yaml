{{- define "credbroker.keyvault.clusterRules" }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
{{- end }}

{{- define "credbroker.keyvault.tenantRules" }}
{{- include "credbroker.resourceGroupRules" . }}
- {apiGroups: [credbroker.dev], resources: [keyvaults], verbs: [get, list, watch, patch]}
- {apiGroups: [credbroker.dev], resources: [keyvaults/status], verbs: [patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- define "credbroker.keyvault.leaseRules" }}
{{- include "credbroker.leaseRules" "credbroker-keyvault" }}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}

{{- if .Values.keyvault.enabled }}
{{- $this := list . "keyvault" }}
{{- $role := dict "root" . "component" "keyvault" }}
{{- include "credbroker.serviceAccount" $this }}
{{- include "credbroker.roles" (merge (dict "cluster" (include "credbroker.keyvault.clusterRules" .) "tenant" (include "credbroker.keyvault.tenantRules" .)) $role) }}
{{- include "credbroker.role" (merge (dict "suffix" "-lease" "namespace" .Release.Namespace "rules" (include "credbroker.keyvault.leaseRules" .)) $role) }}
{{- $grant := .Values.keyvault.grant }}
{{- if $grant.create }}
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
{{ include "credbroker.metadata" (list . (include "credbroker.componentName" $this) "") }}
spec:
  callers: [{{ include "credbroker.keyvaultCaller" . | quote }}]
  namespaces:
    {{- if $grant.namespaceSelector }}
    selector: {{ toJson $grant.namespaceSelector }}
    {{- else if .Values.watchNamespaces }}
    list: {{ toJson .Values.watchNamespaces }}
    {{- else }}
    all: true
    {{- end }}
  azure: {allowGlobal: {{ $grant.allowGlobal }}}
{{- end }}
{{- end }}
