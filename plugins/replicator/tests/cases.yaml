- name: a source is copied into the namespaces that match
  existing:
    - &source
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: settings, annotations: {replicator.example.com/to: tier=web}}
      data: {colour: blue}
    - &shop {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: web}}}
    - &jobs {apiVersion: v1, kind: Namespace, metadata: {name: jobs}}
  expect:
    objects:
      - &copy {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {colour: blue}}
    absent:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: jobs}}

- name: copies follow the source
  existing: [*source, *shop]
  request: {verb: patch, object: *source, body: {data: {colour: null, size: large}}}
  expect:
    objects: [{<<: *copy, data: {colour: null, size: large}}]

- name: a copy goes when its namespace no longer matches
  existing: [*source, *shop]
  request: {verb: patch, object: *shop, body: {metadata: {labels: {tier: batch}}}}
  expect:
    absent: [*copy]

- name: copies go when the source does
  existing: [*source, *shop]
  request: {verb: delete, object: *source}
  expect:
    absent: [*copy]

- name: a mistyped selector deletes nothing
  existing: [*source, *shop]
  request: {verb: patch, object: *source, body: {metadata: {annotations: {replicator.example.com/to: "tier in"}}}}
  expect:
    reconcileError: unable to parse requirement
    objects: [*copy]

- name: another ConfigMap of that name is left alone
  existing: [*source, *shop, &theirs {<<: *copy, data: {colour: red}}]
  expect:
    objects: [*theirs]
    events: [{type: Warning, reason: NameTaken, message: in shop}]
