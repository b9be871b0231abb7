{{- define "credbroker.broker.clusterRules" }}
{{- $broker := .Values.broker }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [credbroker.dev], resources: [callergrants, azuresharedidentities], verbs: [get, list, watch]}
- {{ include "credbroker.clusterIdentities" . }}
  verbs: [get, list, watch]
{{- if $broker.writeStatus }}
- {apiGroups: [credbroker.dev], resources: [callergrants/status, azuresharedidentities/status], verbs: [patch]}
- apiGroups: [credbroker.dev]
  resources: [awsclustercontrolleridentities/status, awsclusterroleidentities/status, awsclusterstaticidentities/status]
  verbs: [patch]
{{- /* With CAPA's identities, the status of ours says that they are ignored. */}}
{{- if eq $broker.aws.identities "capa" }}
- apiGroups: [credbroker.dev]
  resources: [awsclustercontrolleridentities, awsclusterroleidentities, awsclusterstaticidentities]
  verbs: [get, list]
{{- end }}
{{- end }}
{{- if include "credbroker.reviewsTokens" . }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
{{- end }}
{{- if $broker.aws.createControllerIdentity }}
- {apiGroups: [credbroker.dev], resources: [awsclustercontrolleridentities], verbs: [create]}
{{- end }}
{{- end }}

{{- /* From a list of names. An empty one means every Secret. */}}
{{- define "credbroker.broker.secretRules" }}
- apiGroups: [""]
  resources: [secrets]
  {{- with . }}
  resourceNames: {{ prepend . "aso-credential" | uniq | toJson }}
  {{- end }}
  verbs: [get, list, watch]
{{- end }}

{{- define "credbroker.broker.eventRules" }}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}

{{- define "credbroker.broker.tenantRules" }}
{{- $broker := .Values.broker }}
{{- include "credbroker.broker.secretRules" $broker.secretNames }}
{{- include "credbroker.resourceGroupRules" . }}
{{- range $broker.azure.extraOwnerKinds }}
- {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: [get, list, watch]}
{{- end }}
- {apiGroups: [credbroker.dev], resources: [awsserviceaccountidentities], verbs: [get, list, watch]}
{{- if $broker.writeStatus }}
- {apiGroups: [credbroker.dev], resources: [awsserviceaccountidentities/status], verbs: [patch]}
{{- end }}
{{- if $broker.writeEvents }}
{{- include "credbroker.broker.eventRules" . }}
{{- end }}
{{- /* A rule without resourceNames allows every name, so an empty list gets no rule. */}}
{{- with $broker.federationServiceAccounts }}
- apiGroups: [""]
  resources: [serviceaccounts/token]
  {{- if not (has "*" .) }}
  resourceNames: {{ toJson . }}
  {{- end }}
  verbs: [create]
{{- end }}
{{- end }}

{{- $broker := .Values.broker }}
{{- $role := dict "root" . "component" "broker" }}
{{- include "credbroker.serviceAccount" (list . "broker") }}
{{- include "credbroker.roles" (merge (dict "cluster" (include "credbroker.broker.clusterRules" .) "tenant" (include "credbroker.broker.tenantRules" .)) $role) }}

{{- if $broker.writeStatus }}
{{- include "credbroker.role" (merge (dict "suffix" "-lease" "namespace" .Release.Namespace "rules" (include "credbroker.leaseRules" "credbroker-status")) $role) }}
{{- end }}

{{- /* The broker reads every Secret of its own namespace. The operator's other Secrets may be in namespaces that are not served. */}}
{{- $secrets := dict }}
{{- if .Values.watchNamespaces }}
{{- $capa := eq $broker.aws.identities "capa" | ternary $broker.aws.secretNamespace "" }}
{{- range list .Release.Namespace (splitList "/" $broker.azure.globalSecret | first) $capa | compact }}
{{- if not (has . $.Values.watchNamespaces) }}
{{- $_ := set $secrets . $broker.secretNames }}
{{- end }}
{{- end }}
{{- end }}
{{- if $broker.secretNames }}
{{- $_ := set $secrets .Release.Namespace list }}
{{- end }}
{{- range $namespace, $names := $secrets }}
{{- include "credbroker.role" (merge (dict "suffix" "-secrets" "namespace" $namespace "rules" (include "credbroker.broker.secretRules" $names)) $role) }}
{{- end }}

{{- /* The Events of the global Secret, and in default those of cluster-scoped identities. */}}
{{- if and .Values.watchNamespaces $broker.writeEvents }}
{{- range list "default" (splitList "/" $broker.azure.globalSecret | first | default .Release.Namespace) | uniq }}
{{- if not (has . $.Values.watchNamespaces) }}
{{- include "credbroker.role" (merge (dict "suffix" "-events" "namespace" . "rules" (include "credbroker.broker.eventRules" $)) $role) }}
{{- end }}
{{- end }}
{{- end }}
