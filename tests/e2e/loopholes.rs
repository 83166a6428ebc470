//! Other versions and `/scale` are no way round a rule, unless a plugin was written that way.

use api::Json;
use serde_json::json;

use crate::guards::{database, databases};
use crate::harness::probe::{THINGS, things};
use crate::harness::{Server, root, says};

#[test]
fn the_hubs_rules_hold_for_a_write_through_another_version() {
    let server = Server::with_plugins(&["databases"]);
    server.kubectl(&format!("apply -f {}", root().join("plugins/databases/example.yaml").display())).unwrap();
    let old = databases("v1alpha1", "default");
    let big =
        "{apiVersion: db.example.com/v1alpha1, kind: Database, metadata: {name: big}, spec: {standbys: 8, size: 10Gi}}";
    server.post(&old, big).refused(403, "110Gi of 100Gi");
    server.merge(&format!("{old}/orders"), "spec: {size: 9Gi}").refused(422, "may not shrink from 10Gi (in v1)");
    says(server.kubectl("scale database orders --replicas 11").unwrap_err(), "110Gi of 100Gi");
    server.merge(&format!("{old}/orders"), "spec: {size: 11Gi}").is(200);
    assert!(server.merge(&format!("{old}/orders"), "status: {primary: 1}").is(200)["status"].is_null());
}

#[test]
fn an_object_that_one_version_cannot_express_spoils_no_list_and_is_never_overwritten() {
    let server = Server::with_plugins(&["databases"]);
    database(&server, "default", "name: stopped", "replicas: 0, storage: {size: 1Gi}").is(201);
    let path = format!("{}/stopped", databases("v1alpha1", "default"));
    let mut listed = server.get(&databases("v1alpha1", "default")).is(200)["items"][0].take();
    says(listed.meta("annotations")["wasm-apiserver.io/unreadable"].text(), "no primary");
    listed.set("spec", json!({"size": "1Gi"}));
    server.send("PUT", &path, &listed).refused(422, "change it as db.example.com/v1");
    server.delete(&path).is(200);
}

#[test]
fn a_hook_is_never_shown_a_placeholder_for_another_object() {
    let server = Server::with_plugins(&["databases"]);
    database(&server, "default", "name: x", "replicas: 0, storage: {size: 1Gi}").is(201);
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["*"], "resources": ["configmaps"]});
    let manifest = json!({"name": "policy", "admission": [rule], "grants": [{"group": "db.example.com", "resource": "databases"}]});
    server.install_probe(&manifest, "--grant").unwrap();
    let create =
        || server.post("/api/v1/namespaces/default/configmaps", "metadata: {name: c, labels: {probe: admit.count}}");
    create().refused(500, "has no form in db.example.com/v1alpha1");
    server.merge(&format!("{}/x", databases("v1", "default")), "spec: {replicas: 1}").is(200);
    create().is(201);
}

#[test]
fn a_version_keeps_to_its_own_hooks_unless_the_manifest_says_otherwise() {
    let server = Server::start("");
    let mut manifest = things("v1");
    manifest["resources"][0]["versions"][1]["hooks"] = json!([]);
    let create = |name: &str| {
        let thing = format!(
            "{{apiVersion: probe.example.com/v2, kind: Thing, metadata: {{name: {name}, labels: {{probe: validate.deny}}}}}}"
        );
        server.post(&THINGS.replace("v1", "v2"), &thing).code
    };
    for (hooks_from, is_warned, code) in [(None, true, 201), (Some("v2"), false, 201), (Some("v1"), false, 403)] {
        manifest["resources"][0]["versions"][1].set("hooksFrom", hooks_from);
        let report = server.install_probe(&manifest, "--force").unwrap();
        assert_eq!(
            (report.contains("a write through v2 goes round it"), create(hooks_from.unwrap_or("unsaid"))),
            (is_warned, code)
        );
    }
}

#[test]
fn a_policy_sees_a_scaled_object_only_if_its_rule_says_so() {
    let server = Server::with_things();
    server.thing("t", "admit.deny").is(201);
    let mut rule =
        json!({"operations": ["UPDATE"], "apiGroups": ["*"], "apiVersions": ["v2"], "resources": ["things"]});
    for (includes_scale, is_warned, code) in [(None, true, 200), (Some(false), false, 200), (Some(true), false, 403)] {
        rule.set("includesScale", includes_scale);
        let report = server.install_probe(&json!({"name": "policy", "admission": [rule]}), "--name policy").unwrap();
        let scaled = server.merge(&format!("{THINGS}/t/scale"), "spec: {replicas: 2}");
        assert_eq!((report.contains("`kubectl scale` goes round it"), scaled.code), (is_warned, code), "{report}");
    }
}
