- name: a reference is a Flunder's unless it says otherwise
  request:
    object: {apiVersion: wardle.k8s.io/v1alpha1, kind: Flunder, metadata: {name: a}, spec: {reference: b}}
  expect:
    object: {apiVersion: wardle.k8s.io/v1beta1, spec: {flunderReference: b, referenceType: Flunder}}

- name: a Flunder has one reference at most
  request:
    object:
      apiVersion: wardle.k8s.io/v1beta1
      kind: Flunder
      metadata: {name: a}
      spec: {flunderReference: b, fischerReference: c, referenceType: Fischer}
  expect: {error: {code: 422, fields: [spec.fischerReference]}}
