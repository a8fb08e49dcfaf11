{{- $sandboxes := include "sallyport.sandboxNamespace" . }}
{{- /* Any version of the keeper, since a stopped sandbox starts again with the one that it was made with. */}}
{{- /* A mirror may serve a digest from any repository, so only an operator who uses digests has them admitted. */}}
{{- $digest := contains "@" (.Values.proxyImage.tag | default "") | ternary `(@sha256:[0-9a-f]{64})?` "" }}
{{- $image := printf `^%s(:\w[\w.-]*)?%s$` (regexQuoteMeta .Values.proxyImage.repository) $digest }}
{{- $launcher := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "sallyport.name" .) }}
{{- $who := dict "name" "launcher" "expression" (toJson $launcher) }}
{{- $given := dict "pods" (dict "name" "keeperImage" "expression" (toJson $image)) "claims" $who "annotations" $who }}
{{- range $subject := list "pods" "changes" "annotations" "commands" "claims" }}
{{- $spec := $.Files.Get (printf "admission/%s.yaml" $subject) | fromYaml }}
{{- $_ := required (printf "cannot read admission/%s.yaml: %v" $subject $spec.Error) $spec.validations }}
{{- with get $given $subject }}{{ $_ = set $spec "variables" (prepend $spec.variables .) }}{{ end }}
{{- $name := printf "%s.%s.sallyport" $subject $sandboxes }}
{{- range $kind := list "ValidatingAdmissionPolicy" "ValidatingAdmissionPolicyBinding" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  labels:
    {{- include "sallyport.labels" $ | nindent 4 }}
    sallyport/guards: {{ quote $sandboxes }}
  annotations:
    # The namespace outlasts the release, and without this would admit any pod.
    helm.sh/resource-policy: keep
spec:
  {{- if eq $kind "ValidatingAdmissionPolicy" }}
  failurePolicy: Fail
  {{- toYaml $spec | nindent 2 }}
  {{- else }}
  policyName: {{ $name }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote $sandboxes }}
  {{- end }}
{{- end }}
{{- end }}
