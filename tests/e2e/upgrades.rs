//! What an upgrade reports, and what becomes of the objects that a forced one breaks.

use api::Json;
use serde_json::{Value, json};

use crate::guards::{database, databases};
use crate::harness::probe::{THINGS, things};
use crate::harness::workshop::Workshop;
use crate::harness::{Server, eventually, says};

const PLUGINS: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins";

/// The probe's manifest, with a merge patch on the fields of each version's `spec`.
fn with_fields(patch: Value) -> Value {
    let mut manifest = things("v1");
    for version in manifest["resources"][0].items_at("versions") {
        api::patch::merge(&mut version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"], &patch);
    }
    manifest
}

#[test]
fn a_rollback_may_drop_a_field_that_has_only_its_default() {
    let server = Server::with_things();
    let thing = format!("{THINGS}/t");
    server.thing("t", "").is(201);
    server.install_probe(&with_fields(json!({"tier": {"type": "string", "default": "Basic"}})), "").unwrap();
    server.merge(&thing, "spec: {tier: Gold}").is(200);
    says(server.plugin("rollback probe").unwrap_err(), "these fields would vanish: spec.tier");
    server.merge(&thing, "spec: {tier: null}").is(200);
    assert_eq!(server.merge(&format!("{thing}/status"), "status: {ready: true}").is(200)["spec"]["tier"], "Basic");
    server.plugin("rollback probe").unwrap();
    assert_eq!(server.get(&thing).is(200)["spec"], json!({"a": "x"}));
}

#[test]
fn a_dry_run_lists_the_changes_that_can_break_a_client() {
    let server = Server::start("");
    let before = json!({"tier": {"type": "string", "enum": ["Basic", "Gold"]}, "replicas": {"maximum": 9}});
    let after = json!({"tier": {"type": "string", "enum": ["Basic", "Premium"], "default": "Basic"}, "replicas": {"maximum": 5}});
    server.install_probe(&with_fields(before), "").unwrap();
    let report = server.install_probe(&with_fields(after), "--dry-run").unwrap();
    for change in
        [r#"tier: the value "Gold""#, "replicas: maximum from 9 to 5", r#"tier: default from nothing to "Basic""#]
    {
        says(&report, &format!("things.probe.example.com v1 .spec.{change} [breaking]"));
    }
}

#[test]
fn objects_that_a_forced_upgrade_breaks_are_named_and_can_be_repaired_or_deleted() {
    let server = Server::with_plugins(&["databases"]);
    for metadata in ["name: mended", "name: deleted", "name: held, finalizers: [example.com/hold]"] {
        database(&server, "default", metadata, "engine: MySQL, storage: {size: 2Gi}").is(201);
    }
    database(&server, "default", "name: healthy", "storage: {size: 2Gi}").is(201);
    let workshop = Workshop::like("databases", "narrower");
    workshop.edit("src/lib.rs", "    MySQL,\n", "");
    workshop.edit(
        "src/lib.rs",
        "    fn subresource(",
        "fn defaults(&mut self) {} fn validate_delete(&self, _: &Request) -> Result { Ok(()) } fn subresource(",
    );
    workshop.run("build narrower").unwrap();
    let install = format!("install {} --name databases", workshop.0.path("narrower/narrower.wasm").display());
    says(server.plugin(&install).unwrap_err(), r#"default/mended: spec.engine: Unsupported value: "MySQL""#);
    server.plugin(&format!("{install} --force")).unwrap();
    let status = || server.get(&format!("{PLUGINS}/databases")).is(200);
    let named = status()["status"]["dataProblems"].to_string();
    assert!(named.contains("default/mended") && !named.contains("default/healthy"), "{named}");
    says(server.kubectl("get plugins -o wide").unwrap(), "need repair");
    assert_eq!(api::object::condition(&status(), "ObjectsValid")["status"], "False");
    for version in ["v1", "v1alpha1"] {
        assert_eq!(server.get(&databases(version, "default")).is(200)["items"].items().len(), 4);
    }

    let path = |name: &str| format!("{}/{name}", databases("v1", "default"));
    server.merge(&path("mended"), "spec: {replicas: 2}").refused(422, "spec.engine");
    server.merge(&path("mended"), "spec: {engine: Postgres, storage: {size: 1Gi}}").refused(422, "may not shrink");
    server.merge(&path("mended"), "spec: {engine: Postgres}").is(200);
    server.kubectl("delete databases.v1alpha1.db.example.com deleted held --wait=false").unwrap();
    server.merge(&path("held"), "metadata: {finalizers: null}").is(200);
    ["deleted", "held"].iter().for_each(|name| drop(server.get(&path(name)).is(404)));
    eventually("the status to clear", || api::object::condition(&status(), "ObjectsValid")["status"] == "True");
    assert!(status()["status"]["dataProblems"].is_null());
}

#[test]
fn an_object_that_crashes_a_hook_for_breaking_its_schema_can_be_listed_and_deleted() {
    let server = Server::with_things();
    ["defaults", "delete"].iter().for_each(|hook| drop(server.thing(hook, &format!("{hook}.trap")).is(201)));
    let mut narrow = with_fields(json!({"a": {"type": "string", "enum": ["y"]}}));
    narrow["resources"][0]["versions"][0]["hooks"] = json!(["defaults", "validate-delete"]);
    server.delete(&format!("{THINGS}/delete")).refused(500, "failed in validate-delete");
    server.install_probe(&narrow, "--force").unwrap();
    assert_eq!(server.get(THINGS).is(200)["items"][0]["spec"]["a"], "x");
    says(server.delete(&format!("{THINGS}/delete")).warnings().concat(), "a rule was skipped");
    server.get(&format!("{THINGS}/delete")).is(404);
}
