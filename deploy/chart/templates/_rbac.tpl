{{/*
A role and its binding, from a dict of root, component, rules (YAML), and optionally
a suffix for the name and a namespace. With no namespace it is a ClusterRole.
*/}}
{{- define "credbroker.role" }}
{{- $account := include "credbroker.componentName" (list .root .component) }}
{{- $name := print $account (.suffix | default "") }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := include "credbroker.metadata" (list .root $name .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, namespace: {{ quote .root.Release.Namespace }}, name: {{ $account }}}
{{- end }}

{{/*
A component's main roles, from a dict of root, component, and its cluster and tenant
rules. The tenant rules go in the ClusterRole, or with watchNamespaces in a Role in each.
*/}}
{{- define "credbroker.roles" }}
{{- $role := pick . "root" "component" }}
{{- $namespaces := .root.Values.watchNamespaces }}
{{- include "credbroker.role" (merge (dict "rules" (empty $namespaces | ternary (print .cluster .tenant) .cluster)) $role) }}
{{- $deleted := include "credbroker.deletedNamespaces" .root | splitList " " }}
{{- range $namespaces }}
{{- if not (has . $deleted) }}
{{- include "credbroker.role" (merge (dict "rules" $.tenant "namespace" .) $role) }}
{{- end }}
{{- end }}
{{- end }}

{{/*
The watched namespaces that were deleted after they were installed, separated by spaces. A Role in one would fail the
whole upgrade. A name that is new in watchNamespaces is not among them, so that a misspelt one still fails.
*/}}
{{- define "credbroker.deletedNamespaces" }}
{{- $deleted := list }}
{{- if and .Release.IsUpgrade .Values.watchNamespaces }}
{{- $watched := get (include "credbroker.installedFlags" (list . (include "credbroker.name" .)) | fromJson) "--watch-namespaces" | splitList "," }}
{{- range .Values.watchNamespaces }}
{{- if and (has . $watched) (lookup "v1" "Namespace" "" . | dig "status" "phase" "" | ne "Active") }}
{{- $deleted = append $deleted . }}
{{- end }}
{{- end }}
{{- end }}
{{- join " " $deleted }}
{{- end }}

{{/* The rules for electing a leader by the named Lease. RBAC cannot limit a create by name. */}}
{{- define "credbroker.leaseRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ . }}], verbs: [get, update]}
{{- end }}

{{/* The start of a rule on the cluster-scoped AWS identities that the broker reads. */}}
{{- define "credbroker.clusterIdentities" -}}
apiGroups: [{{ eq .Values.broker.aws.identities "capa" | ternary "infrastructure.cluster.x-k8s.io" "credbroker.dev" }}]
  resources: [awsclustercontrolleridentities, awsclusterroleidentities, awsclusterstaticidentities]
{{- end }}

{{- define "credbroker.resourceGroupRules" }}
- {apiGroups: [credbroker.dev], resources: [azureresourcegroups], verbs: [get, list, watch]}
- {apiGroups: [resources.azure.com], resources: [resourcegroups], verbs: [get, list, watch]}
{{- end }}
