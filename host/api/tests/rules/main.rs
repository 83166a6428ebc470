//! Kubernetes' rules, as tables of cases. `tests/e2e/differential` compares the whole server with kube-apiserver.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod apply;
mod cel;
mod mangled_input;
mod patch;
mod rbac;
mod schema;
mod selector;

use serde_json::Value;
use wasm_apiserver_api::schema::{Dialect, Schema};

fn yaml(text: &str) -> Value {
    wasm_apiserver_api::encoding::yaml::parse(text.as_bytes())
        .unwrap_or_else(|problem| panic!("{problem}: {text}"))
        .value
}

/// The schema of a resource whose `spec` has this schema.
fn with_spec(spec: &str) -> Schema {
    Schema::compile(&serde_json::json!({ "type": "object", "properties": { "spec": yaml(spec) } }), Dialect::Crd)
}

/// A `spec` with a list and a map of each kind.
const COLLECTIONS: &str = "
type: object
properties:
  a: {type: integer}
  b: {type: integer}
  atomicList: {type: array, items: {type: string}}
  set: {type: array, items: {type: string}, x-kubernetes-list-type: set}
  ports:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [name]
    items: {type: object, required: [name], properties: {name: {type: string}, port: {type: integer}, host: {type: string}}}
  map: {type: object, additionalProperties: {type: string}}
  atomicMap: {type: object, additionalProperties: {type: string}, x-kubernetes-map-type: atomic}
";
