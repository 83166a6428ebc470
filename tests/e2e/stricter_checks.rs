//! Definitions that an earlier release accepted, and that kube-apiserver would refuse, keep working with a warning.

use api::Json;
use serde_json::{Value, json};

use crate::harness::peers::Etcd;
use crate::harness::probe::things;
use crate::harness::{Server, eventually, says, yaml};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A list with no `maxItems`, whose rule kube-apiserver would find too costly.
fn unbounded() -> Value {
    let rule = "self.all(a, self.exists_one(b, a.contains(b)))";
    json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-validations": [{"rule": rule}]})
}

#[test]
fn a_stored_crd_is_served_and_can_be_changed_but_not_made_worse() {
    let mut crd = yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
          metadata: {name: xs.example.com, uid: old, generation: 1, creationTimestamp: '2025-01-01T00:00:00Z'},
          spec: {group: example.com, scope: Cluster, names: {plural: xs, singular: x, kind: X, listKind: XList}, conversion: {strategy: None},
                 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]},
          status: {storedVersions: [v1]}}",
    );
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"spec": unbounded()});
    let etcd = Etcd::start();
    let mut server = Server::start(&format!("--etcd-servers {}", etcd.url));
    server.send("POST", CRDS, &crd).refused(422, "estimated rule cost exceeds budget");
    server.stop();
    etcd.put(
        "/wasm-apiserver/apiextensions.k8s.io/customresourcedefinitions/xs.example.com",
        crd.to_string().as_bytes(),
    );
    server.launch().unwrap();

    let objects = "/apis/example.com/v1/xs";
    eventually("the CRD to be served", || server.get(objects).code == 200);
    let object = |spec| format!("{{apiVersion: example.com/v1, kind: X, metadata: {{name: a}}, spec: {spec}}}");
    server.post(objects, &object("[a, a]")).refused(422, "failed rule");
    server.post(objects, &object("[a, b]")).is(201);

    let add = |path: &str, value: Value| {
        let patch = json!([{"op": "add", "path": format!("/spec/versions/{path}"), "value": value}]);
        server.raw("PATCH", &format!("{CRDS}/xs.example.com"), "application/json-patch+json", patch.to_string())
    };
    let mut second = crd["spec"]["versions"][0].clone();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    second["schema"]["openAPIV3Schema"].set("description", "It no longer shares the first one's schema.");
    let reply = add("-", second);
    says(reply.warnings().join("\n"), "a new CRD would be refused");
    reply.is(200);
    add("0/schema/openAPIV3Schema/properties/more", unbounded()).refused(422, "properties[more]");
}

#[test]
fn a_plugin_is_installed_with_a_warning() {
    let mut manifest = things("v1");
    let spec = &mut manifest["resources"][0]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"]["list"] = unbounded();
    spec["properties"]["replicas"]["x-kubernetes-validations"] = yaml("[{rule: size(self) > 0}]");
    let server = Server::start("");
    let said = server.install_probe(&manifest, "").unwrap();
    says(&said, "estimated rule cost exceeds budget");
    says(&said, "found no matching overload for 'size'");
    server.thing("a", "").is(201);
}
