- name: the group comes from the config, and the hub's hooks run for the other version
  config: {group: other.example.com}
  request:
    object: {apiVersion: other.example.com/v1beta1, kind: Site, metadata: {name: a}, spec: {domain: A.org, size: 1.5Gi}}
  expect:
    object:
      apiVersion: other.example.com/v1
      spec: {host: a.org, replicas: 1, size: 1.5Gi, paused: false}
      status: {conditions: [{type: Accepted, status: "True", reason: Checked}]}
- name: the hub's schema holds for the other version
  request:
    object: {apiVersion: sites.example.com/v1beta1, kind: Site, metadata: {name: a}, spec: {domain: a-very-long-name.example.org, size: 1}}
  expect: {error: {fields: [spec.host], message: (in v1)}}
- name: a host is unique across namespaces
  existing:
    - &first {apiVersion: sites.example.com/v1, kind: Site, metadata: {name: first, namespace: other}, spec: {host: a.org, size: 4Gi, replicas: 2}}
  request:
    object: {apiVersion: sites.example.com/v1beta1, kind: Site, metadata: {name: a}, spec: {domain: a.org, size: 1}}
  expect: {error: {fields: [spec.host], message: Duplicate}}
- name: an object does not clash with itself, and a time and a duration keep their spelling
  existing: [*first]
  request: {verb: patch, object: *first, body: {spec: {start: "2024-02-29T13:30:00.5+01:00", ttl: 90m}}}
  expect:
    object: {spec: {start: "2024-02-29T13:30:00.5+01:00", ttl: 90m}}
    cells: {Hours: 1.5}
- name: the first policy adds up siblings
  existing: [*first]
  request:
    object: {apiVersion: sites.example.com/v1, kind: Site, metadata: {name: b, namespace: other}, spec: {host: b.org, size: 2049Mi}}
  expect: {error: {code: 403, message: 10241Mi is over the quota}}
- name: a policy sees the object that scaling yields
  existing: [*first]
  request: {verb: patch, subresource: scale, object: *first, body: {spec: {replicas: 3}}}
  expect: {error: {code: 403, message: 12Gi is over the quota}}
- name: scaling within the quota passes
  existing: [*first]
  request: {verb: patch, subresource: scale, object: *first, body: {spec: {replicas: 1}}}
  expect: {object: {spec: {replicas: 1}}}
- name: the second policy has a type of its own
  request:
    object: {apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: default}, data: {a: b}}
  expect: {object: {data: {a: b, judged: "yes"}}}
- name: a conversion can refuse an object
  request:
    object: {apiVersion: sites.example.com/v1beta1, kind: Site, metadata: {name: a}, spec: {domain: "*", size: 1}}
  expect: {error: {code: 422, fields: [spec.domain], message: no wildcards}}
- name: a value that the type cannot hold is named
  request:
    object: {apiVersion: sites.example.com/v1, kind: Site, metadata: {name: a}, spec: {host: a.org, size: "1e99"}}
  expect: {error: {code: 422, fields: [spec.size], message: '"1e99"'}}
- name: an exclusive bound holds
  request:
    object: {apiVersion: sites.example.com/v1, kind: Site, metadata: {name: a}, spec: {host: a.org, size: 1, replicas: 0}}
  expect: {error: {fields: [spec.replicas], message: greater than 0}}
- name: a stored object that the type cannot hold can be repaired
  existing:
    - &broken {apiVersion: sites.example.com/v1, kind: Site, metadata: {name: broken}, spec: {host: b.org, size: lots}}
  request: {verb: patch, object: *broken, body: {spec: {size: 1Gi}}}
  expect: {object: {spec: {size: 1Gi}}}
