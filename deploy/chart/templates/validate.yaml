{{- /* Combinations of values that are not allowed. values.schema.json checks each value alone. */}}
{{- $tls := .Values.tls }}
{{- $issuer := $tls.certManager.issuerRef }}
{{- $broker := .Values.broker }}

{{- /* The schema cannot require it, since --reuse-values may bring values that have neither key. */}}
{{- if and (hasKey .Values "unrestricted") (not (hasKey $broker "secretNames")) }}
{{- fail "broker.secretNames is null: list the names, or write [] to read every Secret" }}
{{- end }}

{{- if and $tls.secrets.broker .Values.keyvault.enabled (not .Values.keyvault.enroll) (not $tls.secrets.keyvault) }}
{{- fail "tls.secrets.keyvault is required with tls.secrets.broker, unless keyvault.enroll is true or keyvault.enabled is false" }}
{{- end }}
{{- if and $tls.secrets.keyvault (not $tls.secrets.broker) }}
{{- fail "tls.secrets.broker is required with tls.secrets.keyvault" }}
{{- end }}
{{- if and $tls.secrets.broker (or $issuer $tls.certManager.callers) }}
{{- fail "tls.certManager.issuerRef and tls.certManager.callers cannot be combined with tls.secrets, which turns cert-manager off" }}
{{- end }}
{{- if and $issuer (ne $issuer.kind "Issuer") (not $tls.certManager.issuerRestrictsNames) }}
{{- fail (printf "tls.certManager.issuerRef: if other namespaces can use this %s, a tenant can get a certificate in any caller's name. Use an Issuer, or restrict the names and set tls.certManager.issuerRestrictsNames" $issuer.kind) }}
{{- end }}

{{- $enrollment := .Values.enrollment | default dict }}
{{- if and .Values.keyvault.enroll (not $enrollment.enabled) }}
{{- fail "keyvault.enroll needs enrollment.enabled" }}
{{- end }}
{{- if and (.Values.injection).enabled (not $enrollment.enabled) }}
{{- fail "injection.enabled needs enrollment.enabled" }}
{{- end }}
{{- if and $enrollment.enabled $tls.secrets.broker (not $enrollment.caSecret) }}
{{- fail "enrollment.caSecret is required with tls.secrets.broker, which turns cert-manager off" }}
{{- end }}

{{- if and $broker.autoscaling.enabled (lt (int $broker.autoscaling.maxReplicas) (int $broker.replicas)) }}
{{- fail "broker.autoscaling.maxReplicas is less than broker.replicas" }}
{{- end }}
{{- if and $broker.autoscaling.enabled (not (dig "requests" "cpu" "" $broker.resources)) (not (dig "limits" "cpu" "" $broker.resources)) }}
{{- fail "broker.autoscaling needs broker.resources.requests.cpu, of which its target is a percentage" }}
{{- end }}
{{- if and $broker.aws.createControllerIdentity (eq $broker.aws.identities "capa") }}
{{- fail "broker.aws.createControllerIdentity cannot be combined with broker.aws.identities=capa, whose objects are never written" }}
{{- end }}
{{- if and $broker.identity.awsRoleARN $broker.identity.awsInstanceMetadata }}
{{- fail "broker.identity.awsRoleARN cannot be combined with broker.identity.awsInstanceMetadata" }}
{{- end }}
{{- if and (hasPrefix "arn:aws-" $broker.identity.awsRoleARN) (not $broker.aws.region) }}
{{- fail "broker.aws.region is required, because broker.identity.awsRoleARN is outside the partition of the default, us-east-1" }}
{{- end }}

{{- /* The schema's message would print the password. */}}
{{- $proxy := .Values.httpProxy | default dict }}
{{- if and $proxy.url (not (regexMatch `^https?://[^\s/@]+/?$` $proxy.url)) }}
{{- fail "httpProxy.url must be like http://HOST:PORT. A URL with a password belongs in a Secret: set httpProxy.secret" }}
{{- end }}
{{- if and $proxy.url $proxy.secret }}
{{- fail "httpProxy.url cannot be combined with httpProxy.secret" }}
{{- end }}
