# A command in the keeper's container gets all that container's capabilities, not the few that the
# keeper has kept. pod-ctl gives them up, and the image's other program would run anything.
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [CONNECT], resources: [pods/exec]}
validations:
  - message: no command but /egress-proxy pod-ctl runs in the keeper
    expression: >-
      object.?container.orValue('') in ['', 'sandbox'] ||
      object.command.size() >= 2 && object.command[0] == '/egress-proxy' && object.command[1] == 'pod-ctl'
