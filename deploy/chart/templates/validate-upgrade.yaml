{{- /*
These values allow the most at their defaults, and Helm returns to a default whenever a value is left out. So an upgrade
compares them with the installed objects, and lifts a restriction only if `unrestricted` names it.
*/}}
{{- $name := include "credbroker.name" . }}
{{- $policy := .Values.networkPolicy }}
{{- $grant := .Values.keyvault.grant }}
{{- $grantsAll := and .Values.keyvault.enabled $grant.create (empty $grant.namespaceSelector) }}
{{- $policyFlag := "--default-reconcile-policy" }}
{{- $policyVariable := "CREDBROKER_DEFAULT_RECONCILE_POLICY" }}
{{- $settings := list .Values.keyvault.extraArgs .Values.keyvault.env | toJson }}
{{- $manages := and .Values.keyvault.enabled (not (contains $policyFlag $settings)) (not (contains $policyVariable $settings)) }}
{{- $everyPod := dict "namespaceSelector" dict }}

{{- /* To turn a part off, or to write "*", is no omission. */}}
{{- $atDefault := dict
  "watchNamespaces" (empty .Values.watchNamespaces)
  "broker.secretNames" (empty .Values.broker.secretNames)
  "broker.federationServiceAccounts" (eq (join "," .Values.broker.federationServiceAccounts) "aso-workload,aws-workload")
  "keyvault.enabled" $grantsAll
  "keyvault.env" $manages
  "keyvault.extraArgs" $manages
  "keyvault.grant.create" $grantsAll
  "keyvault.grant.namespaceSelector" $grantsAll
  "networkPolicy.callers" (and $policy.enabled (has $everyPod $policy.callers))
  "networkPolicy.egress" (and $policy.enabled (empty $policy.egress)) }}

{{- $unrestricted := .Values.unrestricted | default list }}
{{- range $unrestricted }}
{{- if not (get $atDefault .) }}
{{- fail (printf "remove %s from unrestricted, which may name only a value that is at its default" .) }}
{{- end }}
{{- end }}

{{- if .Release.IsUpgrade }}
{{- $flags := include "credbroker.installedFlags" (list . $name) | fromJson }}
{{- $keyvaultFlags := include "credbroker.installedFlags" (list . (include "credbroker.componentName" (list . "keyvault"))) | fromJson }}
{{- $installedGrant := lookup "credbroker.dev/v1alpha1" "CallerGrant" "" (print $name "-keyvault") }}
{{- $accounts := dig "--federation-service-accounts" "*" $flags | splitList "," }}
{{- $installedPolicy := lookup "networking.k8s.io/v1" "NetworkPolicy" .Release.Namespace $name | dig "spec" dict }}
{{- $wasRestricted := dict
  "watchNamespaces" (get $flags "--watch-namespaces")
  "broker.secretNames" (get $flags "--secret-names")
  "broker.federationServiceAccounts" (not (or (has "*" $accounts) (and (has "aso-workload" $accounts) (has "aws-workload" $accounts))))
  "keyvault.enabled" (and $flags (not $keyvaultFlags))
  "keyvault.env" (ne (dig $policyVariable "manage" $keyvaultFlags | toString) "manage")
  "keyvault.extraArgs" (ne (dig $policyFlag "manage" $keyvaultFlags | toString) "manage")
  "keyvault.grant.create" (and $keyvaultFlags (not $installedGrant))
  "keyvault.grant.namespaceSelector" (dig "spec" "namespaces" "selector" dict $installedGrant)
  "networkPolicy.callers" (and $installedPolicy.ingress (not (has $everyPod (first $installedPolicy.ingress).from)))
  "networkPolicy.egress" $installedPolicy.egress }}
{{- $lifted := list }}
{{- range $value, $was := $wasRestricted }}
{{- if and $was (get $atDefault $value) (not (has $value $unrestricted)) }}
{{- $lifted = append $lifted $value }}
{{- end }}
{{- end }}
{{- with join "," $lifted }}
{{- fail (printf "this upgrade would lift the restrictions in %s. Give those values again, or add --reset-then-reuse-values. To lift them on purpose, add --set 'unrestricted={%s}'" . .) }}
{{- end }}
{{- end }}
