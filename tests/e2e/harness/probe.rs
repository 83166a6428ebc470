//! Manifests for the probe plugin, which does whatever an object's `probe` label says.

use serde_json::{Value, json};

use super::{Reply, Server, yaml};

pub const THINGS: &str = "/apis/probe.example.com/v1/namespaces/default/things";

/// Things in `v1`, which has `spec.a`, and in `v2`, which has `spec.b`.
pub fn things(stored: &str) -> Value {
    let version = |name: &str, field: &str| {
        yaml(&format!(
            "{{name: {name}, served: true, storage: {}, hooks: [prepare, validate, validate-delete],
              subresources: {{status: {{}}, scale: {{specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}, custom: [{{name: approve, verbs: [create]}}]}},
              additionalPrinterColumns: [{{name: Shout, type: string}}, {{name: Wide, type: integer, priority: 1, jsonPath: .spec.replicas}}],
              schema: {{openAPIV3Schema: {{type: object, definitions: {{Tree: {{type: object, properties: {{size: {{type: integer}}, child: {{$ref: '#/definitions/Tree'}}}}}}}}, properties: {{
                status: {{type: object, x-kubernetes-preserve-unknown-fields: true}},
                spec: {{type: object, properties: {{{field}: {{type: string, description: The first letter.}}, replicas: {{type: integer}}, tree: {{$ref: '#/definitions/Tree'}},
                  ports: {{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {{type: object, required: [name], properties: {{name: {{type: string}}}}}}}}}}}}}}}}}}}}",
            name == stored
        ))
    };
    let names = json!({"kind": "Thing", "plural": "things"});
    json!({"name": "probe", "resources": [{"group": "probe.example.com", "scope": "Namespaced", "names": names, "versions": [version("v1", "a"), version("v2", "b")]}]})
}

/// Admission for every write there is.
pub fn policy() -> Value {
    let rule = |phase| json!({"phase": phase, "operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"]});
    json!({"name": "policy", "admission": [rule("mutate"), rule("validate")]})
}

impl Server {
    pub fn install_probe(&self, manifest: &Value, flags: &str) -> Result<String, String> {
        self.write("config.json", json!({"manifest": manifest}).to_string());
        self.plugin(&format!("install @probe --config config.json {flags}"))
    }

    pub fn with_things() -> Self {
        let server = Self::start("");
        server.install_probe(&things("v1"), "").unwrap();
        server
    }

    pub fn thing(&self, name: &str, order: &str) -> Reply {
        self.post(THINGS, &format!("{{apiVersion: probe.example.com/v1, kind: Thing, metadata: {{name: {name}, labels: {{probe: '{order}'}}}}, spec: {{a: x}}}}"))
    }
}
