- name: a template and an extension are stored whole, through both versions
  request:
    object:
      apiVersion: jobs.example.com/v2
      kind: Job
      metadata: {name: a}
      spec: &spec
        extension: {any: {thing: 1}}
        template:
          metadata: {labels: {a: b}}
          spec:
            containers:
              - {name: web, resources: {limits: {memory: 1Gi}}, livenessProbe: {httpGet: {port: 80}}, readinessProbe: {httpGet: {port: http}}}
  expect: {object: {spec: *spec}}
- name: a policy changes a Deployment, and keeps a field that its type lacks
  request:
    object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: d, namespace: default}, spec: {replicas: 3, newer: true}}
  expect: {object: {spec: {replicas: 1, newer: true}}}

- name: a controller takes one typed object, and returns another
  existing: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {selector: {matchLabels: {app: d}}}}]
  expect:
    children: [{apiVersion: v1, kind: Service, metadata: {name: d}, spec: {selector: {app: d}}}]
