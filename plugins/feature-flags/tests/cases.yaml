- name: a flag is defaulted and stamped, and reads the same in the old version
  request:
    user: alice
    object: &dark {apiVersion: flags.example.com/v1, kind: Flag, metadata: {name: dark}, spec: {percent: 25, users: [bob]}}
  expect:
    cells: {State: Partial, Percent: 25}
    object: {apiVersion: flags.example.com/v1alpha1, spec: {title: dark, rollout: 25}, status: {changedBy: alice}}

- name: a large step gets a warning
  existing: [*dark]
  request: {verb: patch, object: *dark, body: {spec: {percent: 100}}}
  expect: {warnings: [large step], cells: {State: "On"}}

- name: a flag can only require one that exists
  request:
    object: &darker {<<: *dark, metadata: {name: darker}, spec: {percent: 100, requires: dark}}
  expect: {error: {code: 422, fields: [spec.requires]}}

- name: a flag that another requires cannot be deleted
  existing: [*dark, *darker]
  request: {verb: delete, object: *dark}
  expect: {error: {code: 409, message: darker requires it}}

- name: a flag is on for a user whom its requirement names
  existing: [*dark, *darker]
  request: {object: *darker, subresource: evaluate, body: {user: bob}}
  expect: {reply: {"on": true}}

- name: a flag is off when its requirement is
  existing: [{<<: *dark, spec: {}}, *darker]
  request: {object: *darker, subresource: evaluate}
  expect: {reply: {"on": false}}

- name: flags can be selected by user
  existing: [*dark, *darker]
  request: {verb: list, object: *dark, fieldSelector: user=bob}
  expect: {reply: {items: [{metadata: {name: dark}}]}}

- name: a Deployment is labelled with its flag's state, and keeps a 64-bit number
  existing: [*dark]
  request:
    object: &web
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, namespace: default, annotations: {flags.example.com/flag: dark}}
      spec: {large: 9007199254740993}
  expect:
    object: {metadata: {labels: {flags.example.com/state: Partial}}, spec: {large: 9007199254740993}}

- name: a Deployment cannot name a missing flag
  request: {object: *web}
  expect: {error: {code: 403, message: there is no flag dark}}

- name: a Deployment stays while its flag is on for anyone
  existing: [*dark, *web]
  request: {verb: delete, object: *web}
  expect: {error: {message: turn off dark first}}
