{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
# A second fence, around the proxies. A sandbox's wall does not depend on it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "sallyport.name" . }}-proxies
  namespace: {{ include "sallyport.sandboxNamespace" . | quote }}
  labels: {{- include "sallyport.labels" . | nindent 4 }}
spec:
  podSelector: {}
  # The launcher reaches a proxy through the kubelet, so nothing need come in.
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
      {{- with $policy.dns }}
      to: {{- toYaml . | nindent 8 }}
      {{- end }}
    # A policy sees the port behind a Service, and OpenShift's DNS pods have another.
    - ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
      to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: openshift-dns}}}]
    - ports: [{protocol: TCP}]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 100.64.0.0/10
              - 168.63.129.16/32 # Azure's platform address
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.0.0.0/24
              - 192.168.0.0/16
              - 198.18.0.0/15
              - 224.0.0.0/3
              {{- range $policy.except }}
              {{- if not (contains ":" .) }}
              - {{ quote . }}
              {{- end }}
              {{- end }}
        - ipBlock:
            cidr: 2000::/3
            except:
              - 2002::/16 # 6to4, which can stand for any of those
              {{- range $policy.except }}
              {{- if contains ":" . }}
              - {{ quote . }}
              {{- end }}
              {{- end }}
    {{- with $policy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- with $policy.launcherIngress }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "sallyport.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sallyport.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "sallyport.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress: {{- toYaml . | nindent 4 }}
{{- end }}
