{{- $name := include "sallyport.name" . }}
{{- $token := include "sallyport.tokenSource" . | fromYaml }}
# A StatefulSet starts no pod until the last one is known to have ended, which a Deployment does not promise.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sallyport.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  # Otherwise a pod that never became ready would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "sallyport.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "sallyport.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- $own := dict "checksum/config" (include "sallyport.config" . | sha256sum) }}
      {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "9600" }}
      annotations: {{- merge $own (.Values.podAnnotations | default dict) $scrape | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "sallyport.podSettings" . | nindent 6 }}
      containers:
        - name: launcher
          {{- include "sallyport.containerSettings" . | nindent 10 }}
          args: [serve]
          env:
            # The volume's root is not the launcher's own, so the home is a directory in it.
            - {name: SALLYPORT_HOME, value: /var/lib/sallyport/home}
            - {name: SALLYPORT_CONFIG_FILE, value: /etc/sallyport/config.yaml}
            {{- range $i, $client := .Values.clients }}
            - name: SALLYPORT_CLIENT_KEY_{{ $i }}
              valueFrom:
                secretKeyRef: {{- include "sallyport.keySource" (list $ $client) | nindent 18 }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 7600}
            - {name: clients, containerPort: 8002}
            - {name: metrics, containerPort: 9600}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: home, mountPath: /var/lib/sallyport}
            - {name: tmp, mountPath: /tmp}
            # A subPath is never updated, so a pod keeps the config that goes with its variables.
            - {name: config, mountPath: /etc/sallyport/config.yaml, subPath: config.yaml, readOnly: true}
            - {name: admin, mountPath: /etc/sallyport/admin, readOnly: true}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: home
          persistentVolumeClaim: {claimName: {{ include "sallyport.claim" . | quote }}}
        - name: tmp
          emptyDir: {}
        - name: config
          configMap: {name: {{ $name }}}
        - name: admin
          secret:
            secretName: {{ quote $token.name }}
            items: [{key: {{ quote $token.key }}, path: token}]
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
