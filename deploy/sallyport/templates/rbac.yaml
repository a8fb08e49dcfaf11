{{- $name := include "sallyport.name" . }}
{{- $sandboxes := include "sallyport.sandboxNamespace" . }}
{{- $config := include "sallyport.config" . | fromYaml }}
{{- $pullSecrets := list }}
{{- range prepend (values ($config.launcher.templates | default dict)) $config.sandbox }}
{{- range dig "kubernetes" "pod_template" "spec" "imagePullSecrets" list (. | default dict) }}
{{- $pullSecrets = append $pullSecrets .name }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sallyport.labels" . | nindent 4 }}
---
# All that the launcher may do. It has nothing in its own namespace, and nothing cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $sandboxes }}
  labels: {{- include "sallyport.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [create, get, list, watch, patch, delete]
  # The control stream. A websocket is a get, and later servers also ask for create.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Why a container has ended, and why a pod does not start.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  {{- with $pullSecrets | compact | uniq | sortAlpha }}
  # To ask a registry for an image's entrypoint and user.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $sandboxes }}
  labels: {{- include "sallyport.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
