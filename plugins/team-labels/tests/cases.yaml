- name: a Pod inherits its namespace's team, and keeps everything else
  existing:
    - &shop {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: retail, site: north}}}
  request:
    object: &pod
      apiVersion: v1
      kind: Pod
      metadata: {name: web, namespace: shop, labels: {team: other}}
      spec: {activeDeadlineSeconds: 9007199254740993}
  expect:
    warnings: [changed to retail]
    object: {metadata: {labels: {team: retail, site: null}}, spec: {activeDeadlineSeconds: 9007199254740993}}

- name: the operator chooses the labels
  config: {labels: [site]}
  existing: [*shop]
  request: {object: *pod}
  expect: {object: {metadata: {labels: {team: other, site: north}}}}

- name: a namespace with no team changes nothing
  request:
    object: {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}
  expect: {object: {metadata: {labels: null}}, warnings: []}
