# What may change in a pod. Nothing else is asked of it again, since an earlier version may have made it.
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [pods, pods/ephemeralcontainers]}
validations:
  - message: a pod keeps its images
    expression: >-
      object.spec.containers.map(c, c.image) == oldObject.spec.containers.map(c, c.image) &&
      object.spec.?initContainers.orValue([]).map(c, c.image) == oldObject.spec.?initContainers.orValue([]).map(c, c.image)
  - message: a pod gets no ephemeral container
    expression: object.spec.?ephemeralContainers.orValue([]).size() == oldObject.spec.?ephemeralContainers.orValue([]).size()
