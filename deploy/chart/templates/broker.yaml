{{- $name := include "credbroker.name" . }}
{{- $this := list . "broker" }}
{{- $broker := .Values.broker }}
{{- $identity := $broker.identity }}
{{- $ports := include "credbroker.ports" . | fromYaml }}
{{- $metadata := include "credbroker.metadata" (list . $name .Release.Namespace) -}}
apiVersion: apps/v1
kind: Deployment
{{ $metadata }}
spec:
  {{- if not $broker.autoscaling.enabled }}
  replicas: {{ $broker.replicas }}
  {{- end }}
  # Clients must find a new replica before the next old one stops, and cluster DNS often caches for 30 s.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "credbroker.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "credbroker.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "credbroker.pod" $this | nindent 6 }}
      # The delay, then up to 15 s to drain and 3 s to send traces.
      terminationGracePeriodSeconds: {{ add $broker.shutdownDelaySeconds 25 }}
      containers:
      - name: broker
        {{- include "credbroker.container" $this | nindent 8 }}
        ports:
        {{- range $port, $number := $ports }}
        - {name: {{ $port }}, containerPort: {{ $number }}}
        {{- end }}
        - {name: ops, containerPort: 8080}
        args:
        - serve
        - --listen=:8443
        - --ops-listen=:8080
        - --tls-cert=/etc/credbroker/tls/tls.crt
        - --tls-key=/etc/credbroker/tls/tls.key
        - --client-ca=/etc/credbroker/tls/ca.crt
        - --broker-namespace={{ .Release.Namespace }}
        - --shutdown-delay={{ $broker.shutdownDelaySeconds }}s
        - --max-staleness={{ $broker.maxStaleness }}
        - --log-level={{ $broker.logLevel }}
        - --federation-service-accounts={{ join "," $broker.federationServiceAccounts }}
        {{- if include "credbroker.reviewsTokens" . }}
        - --trust-domain={{ .Values.tls.trustDomain }}
        {{- end }}
        {{- with $ports.enroll }}
        - --enroll-listen=:{{ . }}
        - --enroll-ca-cert=/etc/credbroker/tls/enrollment-ca.crt
        - --enroll-ca-key=/etc/credbroker/tls/enrollment-ca.key
        - {{ print "--enroll-audience=" (include "credbroker.enrollmentAudience" $) | quote }}
        - --enroll-duration={{ $.Values.enrollment.duration | default "1h" }}
        {{- end }}
        {{- range $endpoint, $port := pick $ports "sts" "entra" }}
        - --{{ $endpoint }}-listen=:{{ $port }}
        - {{ print "--" $endpoint "-audience=" ((get $.Values $endpoint).audience | default (print "credbroker-" $endpoint)) | quote }}
        {{- end }}
        {{- with .Values.watchNamespaces }}
        - --watch-namespaces={{ join "," . }}
        {{- end }}
        {{- with $broker.secretNames }}
        - --secret-names={{ join "," . }}
        {{- end }}
        {{- if $broker.writeStatus }}
        - --write-status
        {{- end }}
        {{- if $broker.writeEvents }}
        - --write-events
        {{- end }}
        {{- with $broker.otlpEndpoint }}
        - {{ print "--otlp-endpoint=" . | quote }}
        {{- end }}
        {{- with $broker.azure.endpoints }}
        - {{ print "--azure-authority-host=" .authorityHost | quote }}
        - {{ print "--azure-arm-endpoint=" .armEndpoint | quote }}
        - {{ print "--azure-arm-audience=" .armAudience | quote }}
        {{- else }}
        - --azure-cloud={{ $broker.azure.cloud }}
        {{- end }}
        {{- with $broker.azure.globalSecret }}
        - --azure-global-secret={{ . }}
        {{- end }}
        {{- with $broker.azure.extraOwnerKinds }}
        - --azure-owner-kinds=AzureResourceGroup.credbroker.dev,ResourceGroup.resources.azure.com
          {{- range . }},{{ .kind }}.{{ .group }}{{ end }}
        {{- end }}
        {{- with $broker.azure.federationAudience }}
        - {{ print "--azure-federation-audience=" . | quote }}
        {{- end }}
        {{- with $broker.azure.sharedFederation }}
        - --azure-shared-federation={{ join "," . }}
        {{- end }}
        {{- if $broker.azure.allowPodIdentity }}
        - --azure-allow-pod-identity
        {{- end }}
        - {{ print "--aws-audiences=" (join "," $broker.aws.audiences) | quote }}
        {{- with $broker.aws.region }}
        - --aws-region={{ . }}
        {{- end }}
        {{- if eq $broker.aws.identities "capa" }}
        - --aws-identities=capa
        - --aws-secret-namespace={{ $broker.aws.secretNamespace }}
        {{- end }}
        {{- if $broker.aws.createControllerIdentity }}
        - --aws-create-controller-identity
        {{- end }}
        {{- range $broker.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - {name: AWS_EC2_METADATA_DISABLED, value: {{ not $identity.awsInstanceMetadata | quote }}}
        {{- $audiences := dict }}
        {{- with $identity.awsRoleARN }}
        {{- $_ := set $audiences "aws" "sts.amazonaws.com" }}
        - {name: AWS_ROLE_ARN, value: {{ quote . }}}
        - {name: AWS_ROLE_SESSION_NAME, value: credbroker}
        - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /etc/credbroker/identity/aws}
        {{- end }}
        {{- if $identity.azureWorkloadIdentity }}
        {{- $_ := set $audiences "azure" (include "credbroker.azureFederationAudience" $broker.azure) }}
        - {name: AZURE_FEDERATED_TOKEN_FILE, value: /etc/credbroker/identity/azure}
        {{- end }}
        {{- range concat (include "credbroker.proxyEnv" . | fromYamlArray) $broker.env }}
        - {{ toJson . }}
        {{- end }}
        volumeMounts:
        - {name: tls, mountPath: /etc/credbroker/tls, readOnly: true}
        {{- if $audiences }}
        - {name: identity, mountPath: /etc/credbroker/identity, readOnly: true}
        {{- end }}
        {{- range $broker.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      {{- include "credbroker.tlsVolume" $this | nindent 6 }}
      {{- with $audiences }}
      - name: identity
        projected:
          sources:
          {{- range $cloud, $audience := . }}
          - serviceAccountToken: {path: {{ $cloud }}, audience: {{ quote $audience }}, expirationSeconds: 3600}
          {{- end }}
      {{- end }}
      {{- range $broker.volumes }}
      - {{ toJson . }}
      {{- end }}
{{- /* Behind the headless Service, a client keeps a connection to every replica. */}}
{{- range $service := list $name (print $name "-headless") }}
---
apiVersion: v1
kind: Service
{{ include "credbroker.metadata" (list $ $service $.Release.Namespace) }}
spec:
  {{- if ne $service $name }}
  clusterIP: None
  {{- end }}
  selector: {{- include "credbroker.selector" $this | nindent 4 }}
  ports:
  {{- range $port, $number := $ports }}
  - {name: {{ $port }}, port: {{ $number }}, targetPort: {{ $port }}, appProtocol: tls}
  {{- end }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ $metadata }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "credbroker.selector" $this | nindent 6 }}
{{- if $broker.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ $metadata }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ $broker.replicas }}
  maxReplicas: {{ $broker.autoscaling.maxReplicas }}
  metrics:
  - type: Resource
    resource:
      name: cpu
      target: {type: Utilization, averageUtilization: {{ $broker.autoscaling.targetCPUUtilizationPercentage }}}
{{- end }}
