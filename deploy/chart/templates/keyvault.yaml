{{- if .Values.keyvault.enabled }}
{{- $broker := include "credbroker.name" . }}
{{- $this := list . "keyvault" }}
{{- $keyvault := .Values.keyvault -}}
apiVersion: apps/v1
kind: Deployment
{{ include "credbroker.metadata" (list . (include "credbroker.componentName" $this) .Release.Namespace) }}
spec:
  replicas: {{ $keyvault.replicas }}
  selector:
    matchLabels: {{- include "credbroker.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "credbroker.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "credbroker.pod" $this | nindent 6 }}
      containers:
      - name: keyvault
        {{- include "credbroker.container" $this | nindent 8 }}
        ports:
        - {name: ops, containerPort: 8080}
        args:
        - keyvault
        - --broker={{ $broker }}-headless.{{ .Release.Namespace }}.svc:8443
        - --server-name={{ $broker }}.{{ .Release.Namespace }}.svc
        - --ca=/etc/credbroker/tls/ca.crt
        {{- if $keyvault.enroll }}
        - --enroll-token-file=/etc/credbroker/tls/token
        {{- else }}
        - --cert=/etc/credbroker/tls/tls.crt
        - --key=/etc/credbroker/tls/tls.key
        {{- end }}
        - --ops-listen=:8080
        # Even one replica overlaps with its successor during a rollout.
        - --leader-elect
        - --leader-elect-namespace={{ .Release.Namespace }}
        {{- /* Stored values may hold "default", which many clusters would share. */}}
        {{- if not (has $keyvault.clusterName (list "" "default")) }}
        - --cluster-name={{ $keyvault.clusterName }}
        {{- end }}
        - --sync-period={{ $keyvault.syncPeriod }}
        - --log-level={{ $keyvault.logLevel }}
        {{- with .Values.watchNamespaces }}
        - --watch-namespaces={{ join "," . }}
        {{- end }}
        {{- range $keyvault.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- with concat (include "credbroker.proxyEnv" . | fromYamlArray) $keyvault.env }}
        env: {{ toJson . }}
        {{- end }}
        volumeMounts:
        - {name: tls, mountPath: /etc/credbroker/tls, readOnly: true}
        {{- range $keyvault.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      {{- include "credbroker.tlsVolume" $this | nindent 6 }}
      {{- range $keyvault.volumes }}
      - {{ toJson . }}
      {{- end }}
{{- end }}
