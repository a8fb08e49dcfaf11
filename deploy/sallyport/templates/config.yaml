apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sallyport.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sallyport.labels" . | nindent 4 }}
data:
  doctor.yaml: |
    {{- include "sallyport.doctorConfig" . | nindent 4 }}
  config.yaml: |
    {{- include "sallyport.config" . | nindent 4 }}
