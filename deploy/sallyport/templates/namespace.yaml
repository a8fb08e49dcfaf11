{{- if .Values.sandboxes.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "sallyport.sandboxNamespace" . | quote }}
  labels:
    {{- include "sallyport.labels" . | nindent 4 }}
    # A keeper starts with more than Baseline allows. The admission policy takes Pod Security's place.
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    # Deleting it would delete every sandbox's files.
    helm.sh/resource-policy: keep
{{- end }}
