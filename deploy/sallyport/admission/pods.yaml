# What a new pod in the sandboxes' namespace must be: within Pod Security's Baseline, but for two
# capabilities of the keeper, and with nothing that leads around the wall. The policy sees a pod
# after every mutating webhook has changed it.
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE], resources: [pods]}
variables:
  - name: keepers
    expression: object.spec.?initContainers.orValue([])
  - name: all
    expression: variables.keepers + object.spec.containers
  - name: contexts
    expression: >-
      variables.all.filter(c, has(c.securityContext)).map(c, dyn(c.securityContext)) +
      (has(object.spec.securityContext) ? [dyn(object.spec.securityContext)] : [])
validations:
  - message: a pod has one init container, the sidecar keeper, and one container, sandbox; turn off sidecar injection for this namespace
    expression: >-
      variables.keepers.map(c, c.name) == ['keeper'] && variables.keepers.all(c, c.?restartPolicy.orValue('') == 'Always') &&
      object.spec.containers.map(c, c.name) == ['sandbox']
  - message: a pod has no service account token
    expression: "!object.spec.?automountServiceAccountToken.orValue(true)"
  - message: a pod runs as the default service account, since a cloud may give another one a role
    expression: object.spec.?serviceAccountName.orValue('') in ['', 'default']

  # The node.
  - message: a pod names no runtime class, whose handler could give it devices or the node's files
    expression: object.spec.?runtimeClassName.orValue('') == ''
  - message: a pod shares no namespace with its node, and its containers share no processes
    expression: >-
      !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
      !object.spec.?hostIPC.orValue(false) && !object.spec.?shareProcessNamespace.orValue(false)
  - message: a pod has no volumes but emptyDirs and claims
    expression: object.spec.?volumes.orValue([]).all(v, has(v.emptyDir) || has(v.persistentVolumeClaim))
  - message: a container has no block device and no mount that propagates
    expression: >-
      variables.all.all(c, c.?volumeDevices.orValue([]).size() == 0 &&
      c.?volumeMounts.orValue([]).all(m, m.?mountPropagation.orValue('None') == 'None'))
  - message: a container has no host port
    expression: variables.all.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
  - message: a container has no probe, which the kubelet would send from the node
    expression: variables.all.all(c, !has(c.livenessProbe) && !has(c.readinessProbe) && !has(c.startupProbe))
  - message: the sandbox has no lifecycle hook, which the kubelet could send from the node
    expression: object.spec.containers.all(c, !has(c.lifecycle))
  - message: a pod leaves its node to the scheduler, and has no system priority
    expression: object.spec.?nodeName.orValue('') == '' && !object.spec.?priorityClassName.orValue('').startsWith('system-')
  - message: a pod sets no sysctl but the safe ones of its own network
    expression: >-
      object.spec.?securityContext.?sysctls.orValue([]).all(s, s.name in ['net.ipv4.ip_unprivileged_port_start', 'net.ipv4.ping_group_range'])

  # Privileges.
  - message: a container is not privileged, and sets allowPrivilegeEscalation to false
    expression: >-
      variables.all.all(c, !c.?securityContext.?privileged.orValue(false) && !c.?securityContext.?allowPrivilegeEscalation.orValue(true))
  - message: a container drops ALL capabilities
    expression: variables.all.all(c, 'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))
  - message: the sandbox adds no capabilities but CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID and SETUID
    expression: >-
      object.spec.containers.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(a,
      a in ['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'KILL', 'SETGID', 'SETUID']))
  - message: a container has the seccomp profile RuntimeDefault
    expression: >-
      variables.all.all(c, c.?securityContext.?seccompProfile.?type.orValue(
      object.spec.?securityContext.?seccompProfile.?type.orValue('')) == 'RuntimeDefault')
  - message: a container keeps the runtime's AppArmor profile
    expression: variables.contexts.all(s, s.?appArmorProfile.?type.orValue('RuntimeDefault') == 'RuntimeDefault')
  - message: a container keeps the runtime's SELinux user, role and type
    expression: >-
      variables.contexts.all(s, s.?seLinuxOptions.?user.orValue('') == '' && s.?seLinuxOptions.?role.orValue('') == '' &&
      s.?seLinuxOptions.?type.orValue('') in ['', 'container_t'])
  - message: a container keeps /proc masked, and has no Windows options
    expression: variables.contexts.all(s, s.?procMount.orValue('Default') == 'Default' && !has(s.windowsOptions))

  # The wall.
  - message: a pod claims no device, which could be a second interface
    expression: object.spec.?resourceClaims.orValue([]).size() == 0
  - message: a container takes no variable from a Secret or a ConfigMap
    expression: >-
      variables.all.all(c, c.?envFrom.orValue([]).size() == 0 && c.?env.orValue([]).all(e, !has(e.valueFrom)))
  - message: the sandbox does not mount the keeper's private volume
    expression: object.spec.containers.all(c, c.?volumeMounts.orValue([]).all(m, m.name != 'sallyport-keeper'))
  - message: the sandbox mounts its agent read-only
    expression: >-
      object.spec.containers.all(c, c.?volumeMounts.orValue([]).all(m,
      m.name != 'sallyport-agent' || m.?readOnly.orValue(false) || m.?subPath.orValue('') in ['resolv.conf', 'hosts']))

  # The keeper starts with SYS_ADMIN, so nothing may choose the code that it runs.
  - message: the keeper's image is from the repository in the chart's value proxyImage
    expression: variables.keepers.all(c, c.image.matches(variables.keeperImage))
  - message: the keeper runs /egress-proxy pod-keeper
    expression: >-
      variables.keepers.all(c, [c.?command.orValue([]) + c.?args.orValue([])].all(words,
      has(c.command) && words.size() >= 2 && words[0] == '/egress-proxy' && words[1] == 'pod-keeper'))
  - message: the keeper's one hook is /egress-proxy pod-ctl ready, after its start
    expression: >-
      variables.keepers.all(c, c.?lifecycle.?postStart.?exec.?command.orValue([]) == ['/egress-proxy', 'pod-ctl', 'ready'] &&
      !c.?lifecycle.?preStop.hasValue())
  - message: the keeper adds no capabilities but NET_ADMIN, SETGID, SETPCAP, SETUID and SYS_ADMIN
    expression: >-
      variables.keepers.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(a,
      a in ['NET_ADMIN', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_ADMIN']))
  - message: the keeper has a read-only root, and no variables, input, working directory or termination message path
    expression: >-
      variables.keepers.all(c, c.?securityContext.?readOnlyRootFilesystem.orValue(false) && c.?env.orValue([]).size() == 0 &&
      !c.?stdin.orValue(false) && c.?workingDir.orValue('') == '' && c.terminationMessagePath == '/dev/termination-log')
  - message: the keeper mounts only its two emptyDirs, at /shared and /private
    expression: >-
      variables.keepers.all(c, c.?volumeMounts.orValue([]).all(m,
      [m.name, m.mountPath] in [['sallyport-agent', '/shared'], ['sallyport-keeper', '/private']] &&
      !has(m.subPath) && !has(m.subPathExpr) &&
      object.spec.volumes.all(v, v.name != m.name || has(v.emptyDir))))
