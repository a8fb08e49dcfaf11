# Network plugins and container runtimes take orders from annotations. What a plugin notes in a
# pod's status, or in an annotation that it does not read back, is left alone.
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [pods]}
variables:
  - name: now
    expression: object.metadata.?annotations.orValue({})
  - name: set
    expression: >-
      variables.now.filter(k, oldObject == null || oldObject.metadata.?annotations[?k] != optional.of(variables.now[k]))
validations:
  - message: a pod asks for no second interface and no other network
    expression: >-
      variables.set.all(k, !(k in ['k8s.v1.cni.cncf.io/networks', 'v1.multus-cni.io/default-network', 'networking.gke.io/interfaces',
      'networking.gke.io/default-interface', 'networkservicemesh.io', 'k8s.amazonaws.com/nicConfig', 'cni']))
  - message: a pod gives no orders to the container runtime
    expression: >-
      variables.set.all(k, !k.matches('^(container\\.apparmor\\.security\\.beta\\.kubernetes\\.io/|cdi\\.k8s\\.io/|io\\.kubernetes\\.cri|io\\.katacontainers\\.|dev\\.gvisor\\.|run\\.oci\\.|org\\.systemd\\.)|\\.(nri|crio)\\.io(/|$)') ||
      variables.now[k] == 'runtime/default')
  # Plugins write these themselves, so only the launcher is refused.
  - message: the launcher's pod chooses no address, route or cloud role
    expression: >-
      request.userInfo.username != variables.launcher ||
      variables.set.all(k, !k.matches('(^|\\.)(projectcalico\\.org|cilium\\.io|ovn\\.org|ovn\\.kubernetes\\.io|antrea\\.io|spidernet\\.io|iam\\.amazonaws\\.com)/'))
