//! From CRDs to a plugin, and back.

mod in_a_cluster;
mod under_load;

use api::Json;
use serde_json::{Value, json};

use crate::harness::probe::{THINGS, things};
use crate::harness::webhook::{Gate, Webhook, allow};
use crate::harness::{Api, Server, eventually, says, yaml};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.probe.example.com";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// Things as a CRD that takes any field. `a` has a status, a finalizer and two managers, and owns a ConfigMap.
fn things_as_a_crd(api: &Api) {
    let version = "{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";
    let spec = format!(
        "{{group: probe.example.com, scope: Namespaced, names: {{kind: Thing, plural: things}}, versions: [{version}]}}"
    );
    api.post(CRDS, &format!("{{metadata: {{name: things.probe.example.com}}, spec: {spec}}}")).is(201);
    eventually("the CRD", || api.get(THINGS).code == 200);
    own_a_map(api, &apply(api, "a", "{finalizers: [example.com/keep]}", "{a: x}"));
    api.merge(&format!("{THINGS}/a/status"), "status: {phase: Old}").is(200);
}

fn apply(api: &Api, name: &str, metadata: &str, spec: &str) -> Value {
    let mut object =
        yaml(&format!("{{apiVersion: probe.example.com/v1, kind: Thing, metadata: {metadata}, spec: {spec}}}"));
    object.set_meta("name", name);
    let reply = api.send("APPLY", &format!("{THINGS}/{name}?fieldManager=gitops"), &object);
    assert!(reply.code / 100 == 2, "{}", reply.text);
    reply.body
}

fn reference(owner: &Value) -> Value {
    json!({"apiVersion": "probe.example.com/v1", "kind": "Thing", "name": owner.name(), "uid": owner.uid(), "controller": true})
}

fn own_a_map(api: &Api, owner: &Value) {
    api.send("POST", MAPS, &json!({"metadata": {"name": owner.name(), "ownerReferences": [reference(owner)]}})).is(201);
}

/// Every Thing, less its resourceVersion.
fn all_things(api: &Api) -> Vec<Value> {
    let mut items = api.get(THINGS).is(200)["items"].items().to_vec();
    items.iter_mut().for_each(|item| item.set_meta("resourceVersion", Value::Null));
    items
}

#[test]
fn standalone_nothing_is_copied_and_no_request_fails() {
    let mut server = Server::start("");
    things_as_a_crd(&server);
    apply(&server, "odd", "{}", "{unknown: 1}");
    let install = |flags: &str| server.install_probe(&things("v1"), flags);
    says(install("").unwrap_err(), "plugin install --adopt");
    says(install("--adopt").unwrap_err(), "default/odd: these fields would vanish: spec.unknown");
    server.delete(&format!("{THINGS}/odd")).is(200);
    let mut without_status = things("v1");
    without_status["resources"][0]["versions"][0]["subresources"].unset("status");
    says(server.install_probe(&without_status, "--adopt").unwrap_err(), "has /status in v1, and the plugin does not");
    says(install("--adopt --dry-run").unwrap(), "takes over the CRD things.probe.example.com, and its objects (1)");
    server.get(CRD).is(200);

    let before = server.get(THINGS).is(200);
    let is_done = std::sync::atomic::AtomicBool::new(false);
    let outcomes = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(std::sync::atomic::Ordering::Relaxed) {
                assert_eq!(server.get(&format!("{THINGS}/a")).is(200), before["items"][0]);
            }
        });
        let there_and_back =
            [(); 2].map(|()| (install("--adopt"), server.get(CRD).code, server.plugin("remove probe --to-crds")));
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        there_and_back
    });
    for (adopted, crd, handed_back) in outcomes {
        adopted.unwrap();
        assert_eq!(crd, 404);
        let report = handed_back.unwrap();
        ["which serves v1\n", "lacks its hooks", "its own subresources"].iter().for_each(|part| says(&report, part));
    }
    server.launch().unwrap();
    server.get(&format!("{MAPS}/a")).is(200);
    assert_eq!(server.get(THINGS).is(200)["items"], before["items"]);
    server.merge(&format!("{THINGS}/a"), "metadata: {finalizers: null}").is(200);
    server.delete(CRD).is(200);
    server.gone(&format!("{MAPS}/a"));
}

#[test]
fn standalone_an_applied_plugin_adopts_and_its_controller_takes_over_the_old_operators_children() {
    let server = Server::start("");
    server.write("crds.yaml", server.plugin("inspect @pages --crds").unwrap());
    server.kubectl("apply -f crds.yaml").unwrap();
    let pages = "/apis/bench.example.com/v1/namespaces/default/pages";
    eventually("the CRD", || server.get(pages).code == 200);
    let page = server
        .post(pages, "{apiVersion: bench.example.com/v1, kind: Page, metadata: {name: p}, spec: {text: new}}")
        .is(201);
    let owner =
        json!({"apiVersion": page["apiVersion"], "kind": "Page", "name": "p", "uid": page.uid(), "controller": true});
    for name in ["p-head", "p-unlisted"] {
        server
            .send(
                "POST",
                MAPS,
                &json!({"metadata": {"name": name, "ownerReferences": [owner]}, "data": {"text": "old"}}),
            )
            .is(201);
    }
    server.plugin("install @pages --adopt --grant --dry-run").unwrap();
    let digest = api::plugin::digest(&std::fs::read(crate::harness::component("pages")).unwrap());
    let spec = format!("{{adopt: true, digest: '{digest}', grants: [{{resource: configmaps, verbs: ['*']}}]}}");
    server
        .post("/apis/wasm-apiserver.io/v1alpha1/plugins", &format!("{{metadata: {{name: pages}}, spec: {spec}}}"))
        .is(201);
    eventually("the child to follow", || server.get(&format!("{MAPS}/p-head")).body["data"]["text"] == "new");
    eventually("the status", || server.get(&format!("{pages}/p")).body["status"]["observedGeneration"] == 1);
    server.get(&format!("{MAPS}/p-unlisted")).is(200);
    server.gone(&format!("{CRDS}/pages.bench.example.com"));
}

#[test]
fn a_hold_stops_even_a_write_that_had_begun() {
    let server = Server::with_things();
    server.thing("a", "").is(201);
    let gate = Gate::default();
    let held = gate.clone();
    let webhook = Webhook::start(move |_| {
        held.wait();
        allow()
    });
    webhook.register(&server, "Validating", "operations: [CREATE], resources: [things]");
    let plugin = "/apis/wasm-apiserver.io/v1alpha1/plugins/probe";
    std::thread::scope(|scope| {
        let late = scope.spawn(|| server.thing("late", ""));
        eventually("the call", || !webhook.requests().is_empty());
        server.merge(plugin, "spec: {hold: Writes}").is(200);
        server.awaits_reason("probe", "Ready", "Held");
        gate.open();
        assert_eq!(late.join().unwrap().headers["retry-after"], "2");
    });
    server.get(&format!("{THINGS}/a")).is(429);
    assert_eq!(all_things(&server).len(), 1);
    server.merge(plugin, "spec: {hold: null}").is(200);
    server.awaits_reason("probe", "Ready", "Serving");
    server.get(&format!("{THINGS}/a")).is(200);
}

#[test]
fn a_hold_on_all_has_a_client_forget_its_resource_version_and_then_wait() {
    let server = Server::with_things();
    let seen = server.thing("a", "").is(201).meta("resourceVersion").text().to_owned();
    server.merge("/apis/wasm-apiserver.io/v1alpha1/plugins/probe", "spec: {hold: All}").is(200);
    server.awaits_reason("probe", "Ready", "Held");
    let streamed =
        format!("{THINGS}?sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true");
    server.get(&format!("{THINGS}?resourceVersion={seen}")).refused(410, "list it again");
    assert_eq!(server.watch(&format!("{streamed}&resourceVersion={seen}")).next().unwrap()["object"]["code"], 410);
    for afresh in [THINGS.into(), format!("{THINGS}?resourceVersion=0"), format!("{streamed}&watch=true")] {
        server.get(&afresh).refused(429, "handed back");
    }
}

#[test]
fn no_uid_changes_while_clients_may_be_reconnecting_after_a_restart() {
    let mut server = Server::with_things();
    let uid = server.thing("a", "").is(201).uid().to_owned();
    server.merge("/apis/wasm-apiserver.io/v1alpha1/plugins/probe", "spec: {hold: Writes}").is(200);
    server.awaits_reason("probe", "Ready", "Held");
    let send = |api: &Api, items: &str| {
        let spec = format!("{{uids: true, objects: {{resource: things.probe.example.com, items: [{items}]}}}}");
        api.post(
            "/apis/wasm-apiserver.io/v1alpha1/plugintransfers",
            &format!("{{metadata: {{name: probe}}, spec: {spec}}}"),
        )
    };
    send(&server, "").is(201);
    server.launch().unwrap();
    eventually("the plugin", || server.get(THINGS).code == 200);
    for items in ["", "{metadata: {namespace: default, name: a, uid: new}}"] {
        send(&server, items).refused(429, "has just restarted");
    }
    assert_eq!(all_things(&server)[0].uid(), uid);
}
