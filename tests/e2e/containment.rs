//! A misbehaving plugin fails its own request, with its name and the cause, and nothing else.

use api::Json;

use crate::harness::probe::{THINGS, policy};
use crate::harness::{Server, says, yaml};

#[test]
fn each_misbehaviour_fails_one_request_and_names_the_plugin() {
    let server = Server::with_things();
    let cases = [
        ("validate.spin", "time limit"),
        ("validate.hog", "memory limit of 64 MiB"),
        ("validate.recurse", "stack"),
        ("validate.trap", "trapped"),
        ("prepare.huge", "exceeds the limit"),
        ("prepare.vast", "exceeds the limit"),
        ("prepare.garble", "not JSON"),
        ("prepare.name", "metadata.name"),
        ("prepare.uid", "metadata.uid"),
        ("validate.snoop", "no grant covers secrets"),
    ];
    for (index, (order, cause)) in cases.into_iter().enumerate() {
        let message = server.thing("bad", order).is(500)["message"].text().to_owned();
        says(&message, "plugin \"probe\"");
        says(&message, cause);
        server.thing(&format!("good{index}"), "").is(201);
    }
    server.thing("flood", "validate.flood").is(201);
    let log = server.read("log");
    assert!(log.lines().count() < 300 && !log.contains('\x1b'));
    says(server.get("/metrics").text, r#"wasm_plugin_calls_total{plugin="probe",hook="validate",result="timeout"} 1"#);
    for (order, cause) in [("manifest.spin", "time limit"), ("manifest.garble", "not JSON")] {
        says(server.plugin(&format!("install @probe --name other --set always={order}")).unwrap_err(), cause);
    }
}

#[test]
fn others_are_answered_while_a_plugin_spins_on_more_requests_than_there_are_cores() {
    let server = Server::with_things();
    server
        .merge("/apis/wasm-apiserver.io/v1alpha1/plugins/probe", "spec: {limits: {timeoutMilliseconds: 60000}}")
        .is(200);
    server.plugin("install @probe").unwrap();
    let spinners = std::thread::available_parallelism().unwrap().get() + 4;
    let api = server.api.clone();
    let mut server = server;
    let process = server.process.take();
    std::thread::scope(|scope| {
        let requests: Vec<_> = (0..spinners).map(|_| scope.spawn(|| server.thing("t", "validate.spin"))).collect();
        crate::harness::eventually("the spinning to start", || {
            api.get("/metrics").text.contains(&format!("mutating\"}} {spinners}"))
        });
        api.get("/livez").is(200);
        api.post("/api/v1/namespaces/default/configmaps", "metadata: {name: a}").is(201);
        assert!(requests.iter().all(|request| !request.is_finished()));
        drop(process);
    });
}

#[test]
fn an_object_that_does_not_convert_is_named_and_can_be_deleted() {
    let server = Server::with_things();
    let v2 = THINGS.replace("v1", "v2");
    ["", "convert.trap"].iter().zip(["good", "bad"]).for_each(|(order, name)| drop(server.thing(name, order).is(201)));
    server.get(&v2).refused(500, "default/bad");
    server.get(&format!("{v2}/good")).is(200);
    server.delete(&format!("{v2}/bad")).is(200);
    assert_eq!(server.get(&v2).is(200)["items"][0]["spec"]["b"], "x");
}

#[test]
fn a_plugin_that_refuses_everything_can_still_be_changed_and_removed() {
    let mut server = Server::start("");
    let maps = "/api/v1/namespaces/default/configmaps";
    server.install_probe(&policy(), "--set always=admit.deny").unwrap();
    server.launch().unwrap();
    server.post(maps, "metadata: {name: a}").refused(403, "the probe says no");
    server.plugin("install @probe --name policy --monitor --set always=mutate.stamp").unwrap();
    let reply = server.post(maps, "metadata: {name: a}");
    says(&reply.warnings()[0], "would have changed metadata.annotations.stamped");
    assert!(reply.is(201).meta("annotations").is_null());
    server.plugin("install @probe --name policy --monitor=false --set always=admit.trap").unwrap();
    server.post(maps, "metadata: {name: b}").is(500);
    for (name, settings) in
        [("b", "{failurePolicy: Ignore}"), ("c", "{failurePolicy: Fail, objectSelector: {matchLabels: {a: b}}}")]
    {
        server
            .merge("/apis/wasm-apiserver.io/v1alpha1/plugins/policy", &format!("spec: {{admission: {settings}}}"))
            .is(200);
        server.plugin("install @probe --name policy").unwrap();
        server.post(maps, &format!("metadata: {{name: {name}}}")).is(201);
    }
    server.flags.push("--disable-plugins".into());
    server.launch().unwrap();
    server.post(maps, "metadata: {name: d, labels: {a: b}}").is(201);
    server.plugin("remove policy").unwrap();
}

#[test]
fn hooks_warn_guard_deletes_and_serve_subresources_and_columns() {
    let server = Server::with_things();
    says(&server.thing("a", "validate.warn").warnings()[0], "admin did CREATE");
    assert_eq!(server.post(&format!("{THINGS}/a/approve"), "").is(201)["status"]["approvedBy"], "admin");
    says(server.kubectl("get things.v1.probe.example.com").unwrap(), "a      X");
    let scale =
        crate::harness::yaml("{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: a}, spec: {replicas: 2}}");
    assert_eq!(
        server.send("APPLY", &format!("{THINGS}/a/scale?fieldManager=m"), &scale).is(200)["spec"]["replicas"],
        2
    );
    server.thing("b", "delete.deny").is(201);
    server.delete(&format!("{THINGS}/b")).is(403);
}

#[test]
fn a_column_that_breaks_on_one_object_spoils_no_other_row_and_sees_no_other_kind() {
    let server = Server::with_things();
    server.thing("bad", "cells.trap").is(201);
    server.thing("good", "").is(201);
    let tables = server.header("accept", "application/json;as=Table;g=meta.k8s.io;v=v1");
    let reply = tables.get(THINGS);
    says(reply.warnings().concat(), "bad");
    let rows = reply.is(200)["rows"].take();
    assert_eq!([&rows[0]["cells"], &rows[1]["cells"]], [&yaml("[bad, null, null]"), &yaml("[good, X, null]")]);
    assert_eq!(tables.post(&format!("{THINGS}/good/approve"), "{kind: Ballot}").is(201), yaml("{kind: Ballot}"));
}

#[test]
fn a_revision_has_one_content_although_a_hook_defaults_a_field_that_the_write_dropped() {
    let mut server = Server::start("");
    let mut manifest = crate::harness::probe::things("v1");
    manifest["resources"][0]["versions"][0].set("hooks", yaml("[defaults]"));
    server.install_probe(&manifest, "").unwrap();
    let created = server.thing("t", "defaults.status").is(201);
    server.launch().unwrap();
    assert_eq!(server.get(&format!("{THINGS}/t")).is(200), created);
}
