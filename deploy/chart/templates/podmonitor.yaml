{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "credbroker.metadata" (list . (include "credbroker.name" .) .Release.Namespace) }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: credbroker
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  podMetricsEndpoints:
  - port: ops
{{- end }}
