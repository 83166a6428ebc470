# Each case starts from an empty server. With no `expect.error`, its request must succeed.
- name: a widget can grow
  existing:
    - &small {apiVersion: PLUGIN-NAME.example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 1}}
  request:
    verb: update
    object: &large {apiVersion: PLUGIN-NAME.example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 2}}
  expect:
    object: {spec: {size: 2}}

- name: a widget may not shrink
  existing: [*large]
  request: {verb: update, object: *small}
  expect:
    error: {code: 422, message: may not shrink, fields: [spec.size]}
