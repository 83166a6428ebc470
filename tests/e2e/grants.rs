//! A plugin reads only what the operator has accepted, and an upgrade check misses nothing and holds up nobody.

use api::Json;
use serde_json::{Value, json};

use crate::harness::probe::{THINGS, things};
use crate::harness::{Server, eventually, says};
use crate::late_controllers::define_widgets;

const PROBE: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins/probe";

fn reading(resource: &str) -> Value {
    let mut manifest = things("v1");
    manifest.set("grants", json!([{"group": "", "resource": resource}]));
    manifest
}

#[test]
fn a_dry_run_reads_nothing_that_has_not_been_granted() {
    let server = Server::with_things();
    server.post(THINGS, "{apiVersion: probe.example.com/v1, kind: Thing, metadata: {name: t}}").is(201);
    let install =
        |flags: &str| server.install_probe(&reading("secrets"), &format!("--set always=validate.snoop {flags}"));
    let refusal = install("--dry-run").unwrap_err();
    says(&refusal, "no grant covers secrets");
    says(&refusal, "pass --grant");
    install("--dry-run --grant").unwrap();
    install("--grant").unwrap();
}

#[test]
fn a_grant_is_revoked_at_once_and_other_settings_still_take_effect() {
    let server = Server::start("");
    server.install_probe(&reading("secrets"), "--grant").unwrap();
    server.thing("before", "validate.snoop").is(201);
    server.merge(PROBE, "spec: {grants: null, limits: {timeoutMilliseconds: 1500}}").is(200);
    server.thing("after", "validate.snoop").refused(500, "no grant covers secrets");
    eventually("the condition", || server.get(PROBE).text.contains("GrantsMissing"));
    server.thing("slow", "validate.spin").refused(500, "time limit of 1.5s");
    server.merge(PROBE, "spec: {grants: [{group: '', resource: secrets}]}").is(200);
    server.thing("again", "validate.snoop").is(201);
    server.kubectl("wait plugin probe --for condition=Ready").unwrap();
}

#[test]
fn during_an_upgrade_check_a_write_is_checked_too_and_a_crd_is_established() {
    let server = Server::start("");
    let maps = "/api/v1/namespaces/default/configmaps";
    server.install_probe(&reading("configmaps"), "--grant").unwrap();
    server.post(maps, "metadata: {name: go}").is(201);
    server
        .post(
            THINGS,
            "{apiVersion: probe.example.com/v1, kind: Thing, metadata: {name: slow, labels: {probe: validate.await}}}",
        )
        .is(201);
    server.delete(&format!("{maps}/go")).is(200);

    let mut narrow = reading("configmaps");
    narrow["resources"][0]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].unset("a");
    server
        .send(
            "MERGE",
            PROBE,
            &json!({"spec": {"config": {"manifest": narrow}, "limits": {"timeoutMilliseconds": 60_000}}}),
        )
        .is(200);
    eventually("the check to begin", || server.read("log").matches("awaiting").count() == 2);
    server.thing("precious", "").is(201);
    define_widgets(&server, "{type: object}");
    says(server.get("/apis").text, "example.com/v1");
    assert_eq!(server.get(PROBE).body["status"]["observedGeneration"], 1, "the check must still be running");
    server.post(maps, "metadata: {name: go}").is(201);

    eventually("the verdict", || server.get(PROBE).body["status"]["observedGeneration"] == 2);
    says(server.get(PROBE).text, "default/precious: these fields would vanish: spec.a");
}

#[test]
fn a_policy_whose_grant_is_revoked_refuses_what_it_cannot_judge() {
    let server = Server::with_plugins(&["liens"]);
    server.post("/api/v1/namespaces", "metadata: {name: team}").is(201);
    let held = "metadata: {name: held, annotations: {liens.wasm-apiserver.io/billing: in use}}";
    server.post("/api/v1/namespaces/team/configmaps", held).is(201);
    server.merge("/apis/wasm-apiserver.io/v1alpha1/plugins/liens", "spec: {grants: null}").is(200);
    server.delete("/api/v1/namespaces/team").refused(500, "no grant covers");
    eventually("an event", || server.get("/api/v1/namespaces/default/events").text.contains("GrantsMissing"));
}
