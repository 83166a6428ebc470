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

- name: a list passes on its selectors, and leaves out what the user may not see
  existing:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: some}, rules: [{verbs: [get], apiGroups: [""], resources: [secrets/data], resourceNames: [a, c]}]}
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: {name: some}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: some}
      subjects: [{kind: User, name: alice}]
  http:
    - url: http://blobs.invalid/default
      query: {label: "old DoesNotExist", size: "1"}
      reply: {body: [{metadata: {name: a}, size: 1}, {metadata: {name: b}, size: 1}, {metadata: {name: c}, size: 2}]}
  request: {verb: list, user: alice, labelSelector: "!old", fieldSelector: size=1, object: &blob {apiVersion: blobs.example.com/v1, kind: Blob, metadata: {name: a}, size: 2}}
  expect: {reply: {items: [{metadata: {name: a, namespace: default}}]}}

- name: a create is a PUT
  http:
    - {url: &url "http://blobs.invalid/default/a", reply: {code: 404}}
    - {method: PUT, url: *url, body: {size: 2}, reply: {body: {size: 3}}}
  request: {object: *blob}
  expect: {reply: {metadata: {name: a}, size: 3}}

- name: an update gets the old object, and a conflict in the source is the client's
  http:
    - &found {url: *url, reply: {body: {size: 1}}}
    - {method: PUT, url: "http://blobs.invalid/default/a?was=1", reply: {code: 412}}
  request: {verb: patch, object: *blob}
  expect: {error: {code: 409, message: has been modified}}

- name: a delete may warn
  http: [*found, {method: DELETE, url: *url, reply: {}}]
  request: {verb: delete, object: *blob}
  expect: {warnings: [it had 1]}

- name: a source that is down is no 404
  http: [{url: *url, reply: down}]
  request: {verb: get, object: *blob}
  expect: {error: {code: 503, message: buckets}}

- name: only the declared verbs are served
  request: {verb: update, object: *blob}
  http: [*found]
  expect: {error: {code: 405}}
