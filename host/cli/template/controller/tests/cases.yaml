# Each case starts from an empty server. The controller runs until it has settled, before the request and after it.
- name: a site gets its page, and is ready
  existing:
    - &site {apiVersion: PLUGIN-NAME.example.com/v1, kind: Site, metadata: {name: s}, spec: {title: Hello}}
  expect:
    children:
      - {kind: ConfigMap, metadata: {name: s}, data: {index.txt: Welcome to Hello}}
    status:
      conditions: [{type: Ready, status: "True"}]
    events: [{reason: Published}]

- name: the page follows the title
  existing: [*site]
  request: {verb: patch, object: *site, body: {spec: {title: Goodbye}}}
  expect:
    children:
      - {kind: ConfigMap, data: {index.txt: Welcome to Goodbye}}
