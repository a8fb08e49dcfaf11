{{/* The name of the launcher's objects. It leaves room for the suffixes that the chart and a StatefulSet add. */}}
{{- define "sallyport.name" -}}
{{- $name := contains "sallyport" .Release.Name | ternary .Release.Name (printf "%s-sallyport" .Release.Name) | replace "." "-" -}}
{{- if gt (len $name) 52 -}}
{{- printf "%s-%s" (trunc 43 $name | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{- define "sallyport.sandboxNamespace" -}}
{{- $name := .Values.sandboxes.namespace | default (printf "%s-sandboxes" (include "sallyport.name" .)) -}}
{{- if or (eq $name .Release.Namespace) (eq $name "default") (hasPrefix "kube-" $name) -}}
{{- fail (printf "sandboxes.namespace: %s has other uses, but the launcher will control its pods, and only sandboxes will be admitted there; name a namespace for them alone" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "sallyport.doctorNamespace" -}}
{{- include "sallyport.name" . }}-doctor
{{- end -}}

{{- define "sallyport.claim" -}}
{{- .Values.persistence.existingClaim | default (printf "%s-home" (include "sallyport.name" .)) -}}
{{- end -}}

{{- define "sallyport.selector" -}}
app.kubernetes.io/name: sallyport
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sallyport.labels" -}}
{{ include "sallyport.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "sallyport.tag" -}}
{{- .Values.image.tag | default .Chart.AppVersion -}}
{{- end -}}

{{/* A Secret's name and key, as YAML. */}}
{{- define "sallyport.tokenSource" -}}
{{- .Values.adminTokenFrom | default (dict "name" (include "sallyport.name" .) "key" "token") | toYaml -}}
{{- end -}}

{{/* The same for a client, from the list (root, client). */}}
{{- define "sallyport.keySource" -}}
{{- $client := index . 1 -}}
{{- $client.keyFrom | default (dict "name" (include "sallyport.name" (first .)) "key" (printf "key-%s" $client.name)) | toYaml -}}
{{- end -}}
