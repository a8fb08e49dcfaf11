claim:
  metadata:
    annotations:
      sallyport.home-path: /home/me/.sallyport
      sallyport.id: web
      sallyport.image: app:1
    labels:
      app.kubernetes.io/managed-by: sallyport
      sallyport.home: home1
      sallyport.id: web
      sallyport.instance: abcdefghij
      sallyport.unused: "true"
    name: sallyport-workspace-abcdefghij
    namespace: sandboxes
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 10Gi
    storageClassName: fast
  status: {}
pod:
  metadata:
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      kubernetes.io/description: ann
      linkerd.io/inject: disabled
      sallyport.home-path: /home/me/.sallyport
      sallyport.id: web
      sallyport.image: app:1
      sallyport.needs-user-namespace: "true"
    labels:
      app.kubernetes.io/managed-by: sallyport
      app.kubernetes.io/part-of: agents
      istio.io/dataplane-mode: none
      sallyport.home: home1
      sallyport.id: web
      sallyport.instance: abcdefghij
      sallyport.unused: "true"
      sidecar.istio.io/inject: "false"
      team: red
    name: sallyport-web-abcdef
    namespace: sandboxes
  spec:
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - preference:
            matchExpressions:
            - key: spot
              operator: Exists
          weight: 1
    automountServiceAccountToken: false
    containers:
    - command:
      - /.sandbox-agent-RANDOM/sandbox-agent
      - --require-wall
      - --token-sha256
      - "00"
      - --restrict-calls
      - --volume=:/workspace
      env:
      - name: TEXT
        value: $$(TZ) costs $$$$5
      - name: TZ
        value: UTC
      image: app:1
      imagePullPolicy: Always
      name: sandbox
      resources:
        limits:
          cpu: "2"
          ephemeral-storage: 5Gi
          memory: 4Gi
        requests:
          cpu: 250m
          memory: 64Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          add:
          - CHOWN
          - DAC_OVERRIDE
          - FOWNER
          - KILL
          - SETGID
          - SETUID
          drop:
          - ALL
        runAsGroup: 0
        runAsUser: 0
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /dev/shm
        name: sallyport-shm
      - mountPath: /data
        name: claim-1
        readOnly: true
        subPath: red
      - mountPath: /data/out
        name: claim-1
        subPath: red/out
      - mountPath: /models
        name: claim-2
        readOnly: true
      - mountPath: /workspace
        name: claim-3
        subPath: workspace
      - mountPath: /.sandbox-agent-RANDOM
        name: sallyport-agent
        readOnly: true
      - mountPath: /etc/resolv.conf
        name: sallyport-agent
        subPath: resolv.conf
      - mountPath: /etc/hosts
        name: sallyport-agent
        subPath: hosts
    enableServiceLinks: false
    hostUsers: false
    hostname: web
    imagePullSecrets:
    - name: registry
    initContainers:
    - command:
      - /egress-proxy
      - pod-keeper
      - sidecar
      image: proxy:1
      imagePullPolicy: Never
      lifecycle:
        postStart:
          exec:
            command:
            - /egress-proxy
            - pod-ctl
            - ready
      name: keeper
      resources:
        limits:
          cpu: "1"
          memory: 1Gi
        requests:
          cpu: 10m
          memory: 32Mi
      restartPolicy: Always
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          add:
          - NET_ADMIN
          - SETGID
          - SETPCAP
          - SETUID
          - SYS_ADMIN
          drop:
          - ALL
        readOnlyRootFilesystem: true
        runAsGroup: 0
        runAsUser: 0
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
      - mountPath: /shared
        name: sallyport-agent
      - mountPath: /private
        name: sallyport-keeper
    nodeSelector:
      kubernetes.io/arch: arm64
      kubernetes.io/os: linux
    os:
      name: linux
    priorityClassName: low
    restartPolicy: Never
    schedulerName: packer
    securityContext:
      seccompProfile:
        type: RuntimeDefault
      sysctls:
      - name: net.ipv4.ip_unprivileged_port_start
        value: "0"
      - name: net.ipv4.ping_group_range
        value: 0 65532
    terminationGracePeriodSeconds: 30
    tolerations:
    - key: sandboxes
      operator: Exists
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: zone
      whenUnsatisfiable: ScheduleAnyway
    volumes:
    - emptyDir: {}
      name: sallyport-agent
    - emptyDir: {}
      name: sallyport-keeper
    - name: claim-1
      persistentVolumeClaim:
        claimName: team
    - name: claim-2
      persistentVolumeClaim:
        claimName: models
        readOnly: true
    - name: claim-3
      persistentVolumeClaim:
        claimName: sallyport-workspace-abcdefghij
    - emptyDir:
        medium: Memory
        sizeLimit: 1Gi
      name: sallyport-shm
  status: {}
