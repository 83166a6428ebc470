- name: a list has the ConfigMaps that are notes
  existing: &existing
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: hello, labels: {PLUGIN-NAME.example.com/note: "true"}}, data: {text: Hi}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: other}}
  request: {verb: list, object: {apiVersion: PLUGIN-NAME.example.com/v1, kind: Note}}
  expect: {reply: {items: [{metadata: {name: hello}, spec: {text: Hi}}]}}

- name: a create makes a ConfigMap
  request: {object: &note {apiVersion: PLUGIN-NAME.example.com/v1, kind: Note, metadata: {name: hello}, spec: {text: Bye}}}
  expect: {objects: [&changed {apiVersion: v1, kind: ConfigMap, metadata: {name: hello}, data: {text: Bye}}]}

- name: a patch changes it
  existing: *existing
  request: {verb: patch, object: *note}
  expect: {objects: [*changed]}

- name: a delete takes it away
  existing: *existing
  request: {verb: delete, object: *note}
  expect: {absent: [*changed]}

- name: a ConfigMap that is no note keeps its name
  existing: *existing
  request: {object: {apiVersion: PLUGIN-NAME.example.com/v1, kind: Note, metadata: {name: other}, spec: {text: Mine}}}
  expect: {error: {code: 409}}
