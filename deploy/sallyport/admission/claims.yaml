# A claim that picks its volume could pick one with a node's files, or with someone else's. The
# operator may make such a claim, and the launcher may not.
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [persistentvolumeclaims]}
variables:
  - name: old
    expression: "oldObject == null ? {} : dyn(oldObject.spec)"
validations:
  - message: the launcher's claim picks no volume and copies none
    expression: >-
      request.userInfo.username != variables.launcher ||
      object.spec.?volumeName.orValue('') == variables.old.?volumeName.orValue('') &&
      (oldObject != null || !has(object.spec.selector) && !has(object.spec.dataSource) && !has(object.spec.dataSourceRef))
