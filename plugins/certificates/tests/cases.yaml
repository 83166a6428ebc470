- name: a request is defaulted, stamped with who made it, and readable in the old version
  existing:
    - &signer {apiVersion: certificates.example.com/v1, kind: Signer, metadata: {name: internal}, spec: {domain: corp.example}}
  request:
    user: alice
    object: &web
      apiVersion: certificates.example.com/v1
      kind: CertificateRequest
      metadata: {name: web}
      spec: {signer: internal, dnsNames: [web.corp.example], lifetimeSeconds: 99999999}
      status: {requestedBy: alice, approvedBy: forged}
  expect:
    warnings: [398 days]
    cells: {Signer: internal, State: Pending}
    object:
      apiVersion: certificates.example.com/v1beta1
      spec: {subject: web.corp.example}
      status: {requestedBy: alice, approvedBy: null}

- name: a request needs a signer that exists
  request: {object: *web}
  expect: {error: {fields: [spec.signer]}}

- name: every name outside the signer's domain is reported
  existing: [*signer]
  request:
    object: {<<: *web, spec: {signer: internal, dnsNames: [a.corp.example, b.other, c.other]}}
  expect: {error: {code: 422, fields: ["spec.dnsNames[1]", "spec.dnsNames[2]"]}}

- name: someone else can approve
  existing: [&pending {<<: *web, status: {requestedBy: alice}}]
  request: {object: *pending, subresource: approve, user: bob}
  expect: {object: {status: {approvedBy: bob}}, cells: {State: Approved}}

- name: nobody approves their own request
  existing: [*pending]
  request: {object: *pending, subresource: approve, user: alice}
  expect: {error: {code: 403, message: their own}}

- name: a patch cannot approve
  existing: [*pending]
  request: {verb: patch, object: *pending, body: {status: {approvedBy: alice}}}
  expect: {object: {status: {approvedBy: null}}}

- name: the old version cannot be written
  existing: [*pending]
  request:
    verb: patch
    object: {<<: *pending, apiVersion: certificates.example.com/v1beta1}
    body: {status: {approvedBy: alice}}
  expect: {error: {code: 405}, warnings: [read-only]}

- name: requests can be selected by their state
  existing: [*pending, {<<: *web, metadata: {name: done}}]
  request: {verb: list, object: *web, fieldSelector: state=Approved}
  expect: {reply: {items: [{metadata: {name: done}}]}}

- name: a signer with a pending request cannot be deleted
  existing: [*signer, *pending]
  request: {verb: delete, object: *signer}
  expect: {error: {code: 409, message: is waiting}}

- name: a Secret for an approved request is labelled, and keeps its data
  existing: [*web]
  request:
    object: &secret
      apiVersion: v1
      kind: Secret
      metadata: {name: tls, annotations: {certificates.example.com/request: web}}
      data: {a: YQ==}
  expect: {object: {metadata: {labels: {certificates.example.com/signer: internal}}, data: {a: YQ==}}}

- name: a Secret for a pending request is refused
  existing: [*pending]
  request: {object: *secret}
  expect: {error: {code: 403, message: not been approved}}
