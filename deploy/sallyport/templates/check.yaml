{{- $name := include "sallyport.name" . }}
# Before an upgrade changes anything, the new image reads the new config, so that a mistake leaves the old launcher serving.
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-check
  namespace: {{ .Release.Namespace | quote }}
  # Not the launcher's labels, by which the Service would choose it.
  labels: {app.kubernetes.io/name: sallyport-check, app.kubernetes.io/instance: {{ .Release.Name | quote }}, sidecar.istio.io/inject: "false"}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
    linkerd.io/inject: disabled
    sallyport/config: {{ include "sallyport.config" . | toJson }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "sallyport.podSettings" . | nindent 2 }}
  containers:
    - name: check
      {{- include "sallyport.containerSettings" . | nindent 6 }}
      args: [policy, check]
      env:
        - {name: SALLYPORT_CONFIG_FILE, value: /etc/sallyport/config.yaml}
        {{- range $i, $client := .Values.clients }}
        - name: SALLYPORT_CLIENT_KEY_{{ $i }}
          {{- with $client.keyFrom }}
          valueFrom: {secretKeyRef: {{ toJson . }}}
          {{- else }}
          value: stands-in-for-a-key-that-the-chart-makes-{{ $i }}
          {{- end }}
        {{- end }}
        {{- with .Values.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumeMounts:
        - {name: config, mountPath: /etc/sallyport/config.yaml, subPath: config.yaml, readOnly: true}
        {{- with .Values.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      downwardAPI:
        items: [{path: config.yaml, fieldRef: {fieldPath: "metadata.annotations['sallyport/config']"}}]
    {{- range .Values.volumes }}
    {{- /* The launcher may hold a claim on another node. */}}
    - {{ hasKey . "persistentVolumeClaim" | ternary (dict "name" .name "emptyDir" dict) . | toJson }}
    {{- end }}
