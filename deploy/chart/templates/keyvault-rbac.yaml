{{- /*
Deleting a namespace deletes its Roles before its KeyVaults are finalized. So in namespaced mode too, the rights on
KeyVaults are cluster-wide, and an admission policy limits the writes. Before Kubernetes 1.30 there are no such policies.
*/}}
{{- define "credbroker.keyvault.usesAdmissionPolicy" }}
{{- if and .Values.watchNamespaces (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{- define "credbroker.keyvault.vaultRules" }}
- {apiGroups: [credbroker.dev], resources: [keyvaults], verbs: [get, list, watch, patch]}
- {apiGroups: [credbroker.dev], resources: [keyvaults/status], verbs: [patch]}
{{- end }}

{{- define "credbroker.keyvault.clusterRules" }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [keyvaults.credbroker.dev], verbs: [get]}
{{- if include "credbroker.keyvault.usesAdmissionPolicy" . }}
{{- include "credbroker.keyvault.vaultRules" . }}
{{- end }}
{{- end }}

{{- define "credbroker.keyvault.tenantRules" }}
{{- if not (include "credbroker.keyvault.usesAdmissionPolicy" .) }}
{{- include "credbroker.keyvault.vaultRules" . }}
{{- end }}
{{- include "credbroker.resourceGroupRules" . }}
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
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
{{- $name := include "credbroker.componentName" $this }}
{{- if include "credbroker.keyvault.usesAdmissionPolicy" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "credbroker.metadata" (list . $name "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [credbroker.dev], apiVersions: ["*"], resources: [keyvaults, keyvaults/status], operations: [UPDATE]}
  matchConditions:
  - name: reconciler
    expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  validations:
  - expression: {{ print "request.namespace in " (toJson .Values.watchNamespaces) | quote }}
    message: this reconciler may change KeyVaults only in the chart's watchNamespaces
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "credbroker.metadata" (list . $name "") }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- $grant := .Values.keyvault.grant }}
{{- if $grant.create }}
---
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
{{ include "credbroker.metadata" (list . $name "") }}
spec:
  callers: [{{ include "credbroker.keyvaultCaller" . | quote }}]
  {{- if .Values.keyvault.enroll }}
  allowEnrollment: true
  {{- end }}
  namespaces:
    {{- if $grant.namespaceSelector }}
    selector: {{ toJson $grant.namespaceSelector }}
    {{- else if .Values.watchNamespaces }}
    list: {{ toJson .Values.watchNamespaces }}
    {{- else }}
    all: true
    {{- end }}
  azure:
    allowGlobal: {{ $grant.allowGlobal }}
    {{- with $grant.allowIdentities }}
    allowIdentities: {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
