- name: a user sees only the namespaces that they may get
  existing: &two
    - {apiVersion: v1, kind: Namespace, metadata: {name: theirs}}
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: {namespace: mine, name: viewers}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:aggregate-to-view"}
      subjects: [{kind: User, name: alice}]
  request: {verb: list, user: alice, object: {apiVersion: projects.example.com/v1, kind: Project}}
  expect: {reply: {items: [{metadata: {name: mine}, status: {phase: Active}}]}}

- name: another's project is not found
  existing: *two
  request: {verb: get, user: alice, object: &theirs {apiVersion: projects.example.com/v1, kind: Project, metadata: {name: theirs}}}
  expect: {error: {code: 404}}

- name: another's project cannot be taken over by creating it
  existing: *two
  request: {user: alice, object: *theirs}
  expect:
    error: {code: 409, message: already exists}
    absent: [{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: theirs, name: project-admin}}]

- name: seeing a project is not enough to delete it
  existing: *two
  request: {verb: delete, user: alice, object: {apiVersion: projects.example.com/v1, kind: Project, metadata: {name: mine}}}
  expect: {error: {code: 403}}

- name: nor to rename it
  existing: *two
  request: {verb: patch, user: alice, object: &renamed {apiVersion: projects.example.com/v1, kind: Project, metadata: {name: mine}, spec: {displayName: Mine}}}
  expect: {error: {code: 403}}

- name: its display name is kept on the namespace
  existing: *two
  request: {verb: patch, groups: ["system:masters"], object: *renamed}
  expect: {objects: [{apiVersion: v1, kind: Namespace, metadata: {name: mine, annotations: {projects.example.com/display-name: Mine}}}]}

- name: creating one makes its maker the admin of a namespace without the maker's labels
  request:
    user: alice
    object: &new {apiVersion: projects.example.com/v1, kind: Project, metadata: {name: new, labels: {trusted: "yes"}}, spec: {displayName: New}}
  expect:
    reply: {spec: {displayName: New}}
    objects:
      - {apiVersion: v1, kind: Namespace, metadata: {name: new, labels: {trusted: null}}}
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {namespace: new, name: project-admin}
        roleRef: {name: admin}
        subjects: [{kind: User, name: alice}]

- name: a dry run makes nothing
  request: {dryRun: true, object: *new}
  expect: {absent: [{apiVersion: v1, kind: Namespace, metadata: {name: new}}]}
