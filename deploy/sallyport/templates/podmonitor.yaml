{{- if .Values.metrics.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "sallyport.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "sallyport.labels" . | fromYaml) (.Values.metrics.podMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "sallyport.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
