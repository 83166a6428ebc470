//! Finalizers, upgrades, pauses, trials and removal.

use super::*;
use crate::harness::mock_host::{MockHost, ok};
use crate::harness::says;

fn state_comes_to(server: &Server, state: &str) {
    eventually(state, || server.get(PLUGIN).body["status"]["controllers"][0]["state"] == state);
}

#[test]
fn a_finalizer_comes_before_the_first_reconcile_and_goes_after_finalize_succeeds() {
    let host = MockHost::start(|_, stream| ok(stream, ""));
    let server = Server::start("");
    let [up, down, gone] =
        ["up", "down", "gone"].map(|path| format!("requests: [[PUT, '{}']]", host.url(&format!("/{path}"))));
    let with = |finalize: &str| {
        let script = format!("{{reconcile: {{{up}}}, finalize: {{{down}, {finalize}}}, gone: {{{gone}}}}}");
        install(&server, &manifest("{finalizes: true}"), &script, &format!("--grant --allow-host {}", host.address))
            .unwrap();
    };
    with("fail: still in use");
    let path = &format!("{THINGS}/a");
    thing(&server, "a");
    eventually("a reconcile", || host.count("PUT /up") > 0);
    assert_eq!(server.get(path).is(200).meta("finalizers"), &json!([FINALIZER]));
    server.merge(path, &format!("{{metadata: {{finalizers: [{FINALIZER}, example.com/other]}}}}")).is(200);
    server.delete(path).is(200);
    assert_eq!(event_says(&server, "a", "still in use")["reason"], "FinalizeError");
    let reconciled = host.count("PUT /up");

    with("outcome: {requeueAfterSeconds: 3600, status: {phase: Draining}}");
    assert!(comes_to(&server, path, "status.phase", "Draining").meta("finalizers").has_text(FINALIZER));
    with("outcome: {}");
    comes_to(&server, path, "metadata.finalizers", json!(["example.com/other"]));
    server.merge(path, "{metadata: {finalizers: null}}").is(200);
    eventually("it to hear that the object has gone", || host.count("PUT /gone") == 1);
    assert_eq!(host.count("PUT /up"), reconciled);
}

#[test]
fn an_upgrade_reconciles_everything_once_and_a_pause_stops_it() {
    let server = operator(&keeps_child());
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| drop(thing(&server, name)));
    names.iter().for_each(|name| drop(comes_to(&server, &format!("{THINGS}/{name}"), "status.a", "x")));
    settle(&server);
    let applies = || metric(&server, "apiserver_request_total{verb=\"PATCH\"");
    let before = (reconciles(&server), applies());
    let mut next = manifest("{}");
    next.set("version", "2");
    install(&server, &next, &keeps_child(), "").unwrap();
    eventually("every object's reconcile", || reconciles(&server) >= before.0 + 3.0);
    settle(&server);
    assert_eq!((reconciles(&server), applies()), (before.0 + 3.0, before.1));

    server.merge(PLUGIN, "{spec: {controllers: {paused: true}}}").is(200);
    state_comes_to(&server, "Paused");
    server.delete(&format!("{MAPS}/a")).is(200);
    says(install(&server, &next, &keeps_child().replace("$SPEC", "new"), "").unwrap(), "still paused");
    assert_eq!((reconciles(&server), server.get(&format!("{MAPS}/a")).code), (before.0 + 3.0, 404));
    server.merge(PLUGIN, "{spec: {controllers: null}}").is(200);
    names.iter().for_each(|name| drop(comes_to(&server, &format!("{MAPS}/{name}"), "data.a", "new")));
}

#[test]
fn a_dry_run_and_monitor_mode_report_what_would_be_written_and_write_nothing() {
    let host = MockHost::start(|_, stream| ok(stream, ""));
    let server = operator(&keeps_child());
    ["changed", "pruned"].iter().for_each(|name| drop(thing(&server, name)));
    ["changed", "pruned"].iter().for_each(|name| drop(comes_to(&server, &format!("{THINGS}/{name}"), "status.a", "x")));
    server.merge(PLUGIN, "{spec: {controllers: {paused: true}}}").is(200);
    state_comes_to(&server, "Paused");
    thing(&server, "fresh");
    script(
        &server,
        "pruned",
        &format!("{{calls: [[DELETE, {MAPS}/changed]], outcome: {{children: [], events: [{{reason: A}}]}}}}"),
    );
    script(&server, "posting", &format!("{{requests: [[POST, '{}']]}}", host.url("/")));
    let stored = || {
        [MAPS, THINGS, "/api/v1/events?fieldSelector=involvedObject.kind=Thing"]
            .map(|path| server.get(path).is(200).unset("items"))
    };
    let before = stored();
    let expected = [
        "would update configmaps default/changed: data.a".into(),
        "would update things.probe.example.com/status default/changed: status.a".into(),
        "would create configmaps default/fresh".into(),
        "would delete configmaps default/pruned".into(),
        "would delete configmaps default/changed".into(),
        format!("default/fresh: add the finalizer {FINALIZER}"),
        format!("would POST to {}", host.address),
    ];
    let (next, script) = (manifest("{finalizes: true}"), keeps_child().replace("$SPEC", "new"));
    let report = install(&server, &next, &script, &format!("--dry-run --allow-host {}", host.address)).unwrap();
    expected.iter().for_each(|line| says(&report, line));

    install(&server, &next, &script, &format!("--monitor --allow-host {}", host.address)).unwrap();
    server.merge(PLUGIN, "{spec: {controllers: null}}").is(200);
    eventually("the list to show it all", || {
        let list = server.plugin("list").unwrap();
        list.contains("Monitoring") && expected.iter().all(|line| list.contains(line))
    });
    assert!(metric(&server, "wasm_plugin_monitored_total") >= 7.0);
    says(server.read("log"), "would create configmaps default/fresh");
    assert_eq!((stored(), host.heads().len()), (before, 0));

    install(&server, &next, &script, "--monitor=false").unwrap();
    comes_to(&server, &format!("{MAPS}/fresh"), "data.a", "new");
}

#[test]
fn removal_leaves_the_children_and_no_object_stuck_on_the_finalizer() {
    let server = Server::start("");
    let mut manifest = manifest("{finalizes: true}");
    let own = manifest["controllers"][0].clone();
    let on_secrets = yaml("{name: secrets, for: {resource: secrets}, finalizes: true, writesStatus: false}");
    manifest.set("controllers", json!([own, on_secrets]));
    let script = "{reconcile: {}, finalize: {fail: never}}";
    install(&server, &manifest, script, "--grant").unwrap();
    let secrets = "/api/v1/namespaces/default/secrets";
    let held = |collection: &str, name: &str| {
        let path = format!("{collection}/{name}");
        eventually("its finalizer", || server.get(&path).body.meta("finalizers").is_array());
        path
    };
    let make_secrets = || {
        ["kept", "deleted"].map(|name| {
            server.post(secrets, &format!("{{metadata: {{name: {name}}}}}"));
            held(secrets, name)
        })
    };
    let [kept, deleted] = make_secrets();
    server.delete(&deleted).is(200);

    // An upgrade that drops a controller lets its objects go too, but not while it is only being tried.
    let upgrade = |flags| install(&server, &super::manifest("{finalizes: true}"), script, flags).unwrap();
    says(upgrade("--monitor"), "probe.plugins.wasm-apiserver.io/secrets is taken off secrets, with no finalize");
    state_comes_to(&server, "Monitoring");
    server.get(&deleted).is(200);
    upgrade("--monitor=false");
    server.gone(&deleted);
    comes_to(&server, &kept, "metadata.finalizers", Value::Null);

    install(&server, &manifest, script, "").unwrap();
    let [kept, deleted] = make_secrets();
    super::script(&server, "parent", &format!("{{outcome: {{children: [{CHILD}]}}}}"));
    thing(&server, "stuck");
    comes_to(&server, &format!("{MAPS}/parent"), "data.a", "x");
    [&deleted, &held(THINGS, "stuck")].iter().for_each(|path| drop(server.delete(path).is(200)));
    server.merge(PLUGIN, "{spec: {controllers: {paused: true}}}").is(200);
    server.plugin("remove probe").unwrap();
    assert_eq!([&deleted, &format!("{MAPS}/parent")].map(|path| server.get(path).code), [404, 200]);
    assert_eq!(server.get(&kept).is(200).meta("finalizers"), &Value::Null);

    server.install_probe(&things("v1"), "").unwrap();
    let left = server.get(THINGS).is(200);
    assert_eq!(
        left["items"].items().iter().map(|own| (own.name(), own.meta("finalizers"))).collect::<Vec<_>>(),
        [("parent", &Value::Null)]
    );
    server.get(&format!("{MAPS}/parent")).is(200);
}
