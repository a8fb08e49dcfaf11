{{- $keys := list }}
{{- if not .Values.adminTokenFrom }}{{ $keys = append $keys "token" }}{{ end }}
{{- range .Values.clients }}{{ if not .keyFrom }}{{ $keys = append $keys (printf "key-%s" .name) }}{{ end }}{{ end }}
{{- if $keys }}
{{- $earlier := (lookup "v1" "Secret" .Release.Namespace (include "sallyport.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "sallyport.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sallyport.labels" . | nindent 4 }}
data:
  {{- range $keys }}
  {{ . }}: {{ get $earlier . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
