//! Plugins' controllers. Most tests use the probe, whose controller follows a script.

mod bad_outcomes;
mod calls;
mod in_a_cluster;
mod life;
mod reconciling;
mod replicas;

use api::Json;
use serde_json::{Value, json};

use crate::harness::probe::{THINGS, things};
use crate::harness::{Api, Server, eventually, yaml};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const PLUGIN: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins/probe";
const FINALIZER: &str = "probe.plugins.wasm-apiserver.io/things";
/// A child that is named after its Thing, and holds its `spec.a`.
const CHILD: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {a: $SPEC}}";

/// Things, with a controller that owns ConfigMaps. `more` is merged into the controller.
fn manifest(more: &str) -> Value {
    let mut controller = yaml(
        "{name: things, for: {group: probe.example.com, version: v1, resource: things}, owns: [{resource: configmaps}]}",
    );
    api::patch::merge(&mut controller, &yaml(more));
    let mut manifest = things("v1");
    manifest.set("controllers", json!([controller]));
    manifest
}

fn config(manifest: &Value, script: &str) -> String {
    json!({"manifest": manifest, "script": yaml(script)}).to_string()
}

/// `script` is for the objects that have none of their own.
fn install(server: &Server, manifest: &Value, script: &str, flags: &str) -> Result<String, String> {
    server.write("config.json", config(manifest, script));
    server.plugin(&format!("install @probe --config config.json {flags}"))
}

fn operator(script: &str) -> Server {
    let server = Server::start("");
    install(&server, &manifest("{}"), script, "--grant").unwrap();
    server
}

fn keeps_child() -> String {
    format!("{{reconcile: {{outcome: {{children: [{CHILD}], status: {{a: $SPEC}}}}}}}}")
}

fn thing_in(api: &Api, namespace: &str, name: &str) -> Value {
    let thing =
        format!("{{apiVersion: probe.example.com/v1, kind: Thing, metadata: {{name: {name}}}, spec: {{a: x}}}}");
    api.post(&THINGS.replace("default", namespace), &thing).is(201)
}

fn thing(api: &Api, name: &str) -> Value {
    thing_in(api, "default", name)
}

/// Creates or changes a Thing, so that its reconcile does this.
fn script(api: &Api, name: &str, reconcile: &str) {
    let metadata = json!({"name": name, "annotations": {"script": json!({"reconcile": yaml(reconcile)}).to_string()}});
    let thing =
        json!({"apiVersion": "probe.example.com/v1", "kind": "Thing", "metadata": metadata, "spec": {"a": "x"}});
    let reply = api.send("APPLY", &format!("{THINGS}/{name}?fieldManager=test&force=true"), &thing);
    assert!(reply.code < 300, "{}", reply.text);
}

/// Waits until the object at `path` has this value in a field, and returns it.
#[track_caller]
fn comes_to(api: &Api, path: &str, field: &str, value: impl Into<Value>) -> Value {
    let (value, mut object) = (value.into(), Value::Null);
    eventually(&format!("{path} to have {field} = {value}"), || {
        object = api.get(path).body;
        *api::object::lookup(&object, field) == value
    });
    object
}

fn events(api: &Api, name: &str) -> Vec<Value> {
    api.get(&format!("/api/v1/events?fieldSelector=involvedObject.name={name}")).is(200)["items"].items().into()
}

#[track_caller]
fn event_says(api: &Api, name: &str, part: &str) -> Value {
    let mut found = None;
    eventually(&format!("an Event about {name} that says {part:?}"), || {
        found = events(api, name).into_iter().find(|event| event["message"].text().contains(part));
        found.is_some()
    });
    found.unwrap()
}

/// The sum of the series whose lines begin like this.
fn metric(api: &Api, start: &str) -> f64 {
    let text = api.get("/metrics").text;
    text.lines()
        .filter(|line| line.starts_with(start))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

fn reconciles(api: &Api) -> f64 {
    metric(api, "controller_runtime_reconcile_total")
}

/// Waits until every object that has joined the queue has been dealt with, twice running with none between.
fn settle(api: &Api) {
    let mut last = -1.0;
    eventually("the queue to empty", || {
        let [done, added] =
            ["workqueue_work_duration_seconds_count", "workqueue_adds_total"].map(|own| metric(api, own));
        let is_idle = metric(api, "workqueue_depth") + metric(api, "controller_runtime_active_workers") == 0.0;
        std::mem::replace(&mut last, done + added) == done + added && is_idle
    });
}
