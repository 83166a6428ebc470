- name: a bucket is registered, gets a key in another namespace, and is looked at again later
  existing:
    - &bucket
      apiVersion: storage.example.com/v1
      kind: Bucket
      metadata: {name: photos, namespace: default}
      spec: {url: "http://MOCK-HOST/buckets"}
  expect:
    status: {reply: "POST application/json token größe photos"}
    objects:
      - &key
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: photos, namespace: kube-public, labels: {applied: "yes", updated: "yes", patched: "yes"}}
    events: [{type: Normal, reason: Registered, message: generation 1}]
    requeueAfterSeconds: 90

- name: finalize deletes the key, and gone leaves a note
  existing: [*bucket]
  request: {verb: delete, object: *bucket}
  expect:
    object: null
    absent: [*key]
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: last-gone, namespace: default}, data: {name: photos}}]

- name: a failed request is told in the status, and then fails the reconcile
  existing: [{<<: *bucket, spec: {url: "http://MOCK-HOST/missing"}}]
  expect:
    status: {reply: failed}
    events: [{type: Warning, reason: Unregistered}]
    reconcileError: "answered with 404: POST"

- name: a host that is not allowed is refused
  existing: [{<<: *bucket, spec: {url: "http://unlisted.invalid/"}}]
  expect:
    reconcileError: unlisted.invalid:80 is not in spec.allowedHosts

- name: a write that is not granted is refused
  existing: [{<<: *bucket, spec: {url: "http://MOCK-HOST/buckets", keyNamespace: kube-system}}]
  expect:
    reconcileError: no grant of the plugin covers that

- name: so is a write to another name than the granted one
  existing: [{<<: *bucket, metadata: {name: videos, namespace: default}}]
  expect:
    reconcileError: cannot update resource "roles"
