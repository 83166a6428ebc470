- name: an app with a port gets a Deployment and a Service, and is not ready yet
  existing:
    - &app {apiVersion: apps.example.com/v1, kind: WebApp, metadata: {name: shop}, spec: {image: "shop:1", port: 80}}
  expect:
    children:
      - {kind: Deployment, metadata: {name: shop}, spec: {replicas: 1}}
      - {kind: Service, metadata: {name: shop}, spec: {ports: [{port: 80}]}}
    status: {readyReplicas: 0, observedGeneration: 1, conditions: [{type: Ready, status: "False"}]}

- name: the status follows the Deployment
  existing: [*app]
  existingChildren:
    - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, status: {readyReplicas: 1}}
  expect:
    status: {readyReplicas: 1, conditions: [{type: Ready, status: "True", message: 1 of 1 replicas are ready}]}

- name: dropping the port removes the Service
  existing: [*app]
  request: {verb: patch, object: *app, body: {spec: {port: null}}}
  expect:
    children: [{kind: Deployment}]
    status: {observedGeneration: 2}

- name: someone else's Deployment is not taken over
  existing:
    - *app
    - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 7}}
  expect:
    reconcileError: already exists, and was not made by this controller
    objects: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 7}}]

- name: a name that no Service can have is refused
  request:
    object: {apiVersion: apps.example.com/v1, kind: WebApp, metadata: {name: shop.eu}, spec: {image: "shop:1"}}
  expect:
    error: {fields: [metadata.name]}
