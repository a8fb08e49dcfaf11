apiVersion: v1
kind: Service
metadata:
  name: {{ include "sallyport.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sallyport.labels" . | nindent 4 }}
spec:
  selector: {{- include "sallyport.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 7600, targetPort: admin}
    - {name: clients, port: 8002, targetPort: clients}
