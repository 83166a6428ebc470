# Each case starts from an empty server. With no `expect.error`, its request must succeed.
- name: a ConfigMap with a team is accepted
  request:
    object: {apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {team: web}}}

- name: a ConfigMap with no team is refused
  request:
    object: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}}
  expect:
    error: {code: 403, message: needs the label team}
