- name: storage may not shrink, through either version
  existing:
    - &orders {apiVersion: db.example.com/v1, kind: Database, metadata: {name: orders}, spec: {replicas: 2, storage: {size: 30Gi}}}
  request:
    verb: update
    object: {apiVersion: db.example.com/v1alpha1, kind: Database, metadata: {name: orders}, spec: {standbys: 1, size: 30G}}
  expect: {error: {fields: [spec.storage.size], message: may not shrink from 30Gi}}
- name: the quota counts the other databases
  existing: [*orders]
  request:
    object: {apiVersion: db.example.com/v1, kind: Database, metadata: {name: new}, spec: {storage: {size: 41Gi}}}
  expect: {error: {code: 403, message: 101Gi of 100Gi}}
- name: the quota holds for scaling
  existing: [*orders]
  request: {verb: patch, subresource: scale, object: *orders, body: {spec: {replicas: 4}}}
  expect: {error: {message: 120Gi of 100Gi}}
- name: a failover moves the primary
  existing: [*orders]
  request: {subresource: failover, object: *orders, body: {}}
  expect: {object: {status: {primary: 1, conditions: [{type: FailedOver, status: "True"}]}}}
- name: a repair is held to the rules about its other fields
  existing: [&broken {apiVersion: db.example.com/v1, kind: Database, metadata: {name: old}, spec: {engine: MySQL}}]
  request: {verb: patch, object: *broken, body: {spec: {engine: Postgres, storage: {size: 1Gi}}}}
  expect: {error: {fields: [spec.engine]}}
