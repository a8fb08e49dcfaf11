{{- $ingress := .Values.ingress }}
{{- if and $ingress.admin.host (eq $ingress.admin.host $ingress.clients.host) }}
{{- fail "ingress: admin and clients need a host each, since what a sandbox serves must not share the page's origin" }}
{{- end }}
{{- range $port := list "admin" "clients" }}
{{- $listener := get $ingress $port }}
{{- if $listener.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "sallyport.name" $ }}-{{ $port }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sallyport.labels" $ | nindent 4 }}
  {{- with merge dict ($listener.annotations | default dict) ($ingress.annotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $listener.host }}]
      {{- with $listener.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $listener.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "sallyport.name" $ }}
                port: {name: {{ $port }}}
{{- end }}
{{- end }}
