# Run with `--with wardle.wasm`.
- name: a name that a Fischer disallows is refused
  existing:
    - {apiVersion: wardle.k8s.io/v1alpha1, kind: Fischer, metadata: {name: strict}, disallowedFlunders: [banned]}
  request:
    object: {apiVersion: wardle.k8s.io/v1beta1, kind: Flunder, metadata: {name: banned}}
  expect: {error: {code: 403, message: Fischer "strict" disallows}}
