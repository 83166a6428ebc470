//! Work that is done once for many readers, or not at all. These tests count calls, and time nothing.

use api::Json;
use serde_json::Value;

use crate::harness::{Server, root};
use crate::wardle::{flunder, flunders};

fn calls(server: &Server, plugin: &str, hook: &str) -> f64 {
    let series = format!(r#"wasm_plugin_calls_total{{plugin="{plugin}",hook="{hook}",result="ok"}}"#);
    server.metric(&series).unwrap_or_default()
}

#[test]
fn a_watcher_adds_no_call_to_a_write() {
    let server = Server::with_plugins(&["wardle"]);
    let create_some = |prefix: &str| {
        let before = calls(&server, "wardle", "defaults");
        for index in 0..30 {
            flunder(&server, "v1alpha1", &format!("{prefix}{index}"), "{reference: x}").is(201);
        }
        calls(&server, "wardle", "defaults") - before
    };
    let alone = create_some("a");
    assert!(alone > 0.0);
    let watch = server.watch(&flunders("v1alpha1"));
    assert_eq!(create_some("b"), alone);
    assert!(watch.take(60).all(|event| event["object"]["spec"]["referenceType"] == "Flunder"));
}

#[test]
fn table_watches_share_an_events_computed_cells() {
    const WATCHES: u8 = 20;
    const REQUESTS: &str = "/apis/certificates.example.com/v1/namespaces/default/certificaterequests";
    let server = Server::with_plugins(&["certificates"]);
    let from = server.get(REQUESTS).is(200).meta("resourceVersion").text().to_owned();
    server.kubectl(&format!("create -f {}", root().join("plugins/certificates/example.yaml").display())).unwrap();
    let table = server.header("accept", "application/json;as=Table;v=v1;g=meta.k8s.io");
    let path = format!("{REQUESTS}?resourceVersion={from}");
    let has_state = |event: Option<Value>, state| event.unwrap()["object"]["rows"][0]["cells"].has_text(state);
    let mut watches: Vec<_> = (0..WATCHES).map(|_| table.watch(&path)).collect();
    assert!(watches.iter_mut().all(|watch| has_state(watch.next(), "Pending")));
    assert!((1.0..WATCHES.into()).contains(&calls(&server, "certificates", "cells")));

    let approver = server.header("impersonate-user", "bob").header("impersonate-group", "system:masters");
    approver.post(&format!("{REQUESTS}/web/approve"), "{}");
    assert!(watches.iter_mut().all(|watch| has_state(watch.next(), "Approved")));
}

#[test]
fn a_converted_object_keeps_all_its_metadata() {
    let server = Server::with_plugins(&["wardle"]);
    let metadata = r#"{name: a, labels: {b: c}, annotations: {managedFields: 'é "}{'}, finalizers: [example.com/f]}"#;
    let object =
        format!("{{apiVersion: wardle.k8s.io/v1alpha1, kind: Flunder, metadata: {metadata}, spec: {{reference: x}}}}");
    let created = server.post(&flunders("v1alpha1"), &object).is(201);
    let converted = server.get(&format!("{}/a", flunders("v1beta1"))).is(200);
    assert!(created.meta("managedFields").is_array());
    assert_eq!(converted["metadata"], created["metadata"]);
    assert_eq!(converted["spec"], serde_json::json!({ "flunderReference": "x", "referenceType": "Flunder" }));
}

#[test]
fn a_rare_label_is_listed_rightly_from_its_index() {
    const MAPS: &str = "/api/v1/namespaces/default/configmaps";
    let server = Server::start("");
    let create = |name: &str, labels: &str| {
        server.post(MAPS, &format!("{{metadata: {{name: {name}, labels: {{{labels}}}}}}}")).is(201);
    };
    std::thread::scope(|scope| {
        for first in (0..600).step_by(100) {
            scope.spawn(move || (first..first + 100).for_each(|index| create(&format!("m{index}"), "app: common")));
        }
    });
    let names = |query: &str| {
        let list = server.get(&format!("{MAPS}?labelSelector={query}")).is(200);
        let names: Vec<_> = list["items"].items().iter().map(Json::name).collect();
        (names.join(" "), list.meta("continue").text().to_owned())
    };
    assert_eq!(names("app=rare").0, "");
    create("z", "app: rare");
    create("a", "app: rare, tier: web");
    server.merge(&format!("{MAPS}/m5"), "{metadata: {labels: {app: rare}}}").is(200);
    assert_eq!(names("app=rare").0, "a m5 z");
    assert_eq!(names("app=rare,tier!=web").0, "m5 z");
    let (first, token) = names("app=rare&limit=2");
    assert_eq!(first, "a m5");
    server.delete(&format!("{MAPS}/z")).is(200);
    server.merge(&format!("{MAPS}/a"), "{metadata: {labels: {app: null}}}").is(200);
    assert_eq!(names(&format!("app=rare&limit=2&continue={token}")).0, "z");
    assert_eq!(names("app=rare").0, "m5");
}
