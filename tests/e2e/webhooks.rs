//! Webhooks get what kube-apiserver sends them, and their answers have the same effect.

use std::sync::atomic::{AtomicBool, Ordering};

use api::Json;
use serde_json::{Value, json};

use crate::harness::peers::KubeApiserver;
use crate::harness::webhook::{Webhook, allow, patch};
use crate::harness::{Api, Server, eventually, yaml};
use crate::late_controllers::CRDS;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// For each of some requests: its code, the name in its reply, and what a mutating webhook was sent.
fn exchanges(api: &Api) -> Vec<Value> {
    let was_busy = AtomicBool::new(false);
    let webhook = Webhook::start(move |request| match request["object"].meta("labels")["answer"].text() {
        "none" => patch("null"),
        "name" => patch(r#"[{"op": "add", "path": "/metadata/name", "value": "chosen"}]"#),
        "busy" if !was_busy.swap(true, Ordering::Relaxed) => Value::Null,
        _ => allow(),
    });
    webhook.register(api, "Mutating", "operations: ['*'], resources: [configmaps, namespaces]");
    eventually("the webhook to be called", || {
        api.post(&format!("{MAPS}?dryRun=All"), "metadata: {name: probe}");
        !webhook.requests().is_empty()
    });
    let requests = [
        ("POST", MAPS, "", "metadata: {name: a, labels: {answer: none}}"),
        ("POST", MAPS, "", "metadata: {generateName: b-, labels: {answer: name}}"),
        ("POST", MAPS, "", "metadata: {generateName: b-, labels: {answer: name}}"),
        (
            "POST",
            MAPS,
            "?fieldManager=m&fieldValidation=Strict&dryRun=All",
            "metadata: {name: c, labels: {answer: busy}}",
        ),
        ("PUT", MAPS, "/a?fieldManager=m", "metadata: {name: a}"),
        ("MERGE", MAPS, "/a?fieldManager=m&dryRun=All", "data: {a: b}"),
        ("APPLY", MAPS, "/d?fieldManager=m&force=true", "{apiVersion: v1, kind: ConfigMap, metadata: {name: d}}"),
        ("DELETE", MAPS, "/a?propagationPolicy=Background&gracePeriodSeconds=3&dryRun=All", "null"),
        ("DELETE", MAPS, "/a", "{propagationPolicy: Background}"),
        ("POST", "/api/v1/namespaces", "", "metadata: {name: team}"),
        ("MERGE", "/api/v1/namespaces", "/team", "metadata: {labels: {a: b}}"),
    ];
    let exchange = |(verb, path, rest, body): (&str, &str, &str, &str)| {
        let reply = api.send(verb, &format!("{path}{rest}"), &yaml(body));
        let sent = webhook.requests().pop().unwrap();
        let sent = ["operation", "name", "namespace", "options", "dryRun"].map(|key| &sent[key]);
        json!([verb, rest, reply.code, reply.body.name(), reply.body["details"]["name"], sent])
    };
    requests.map(exchange).into()
}

#[test]
fn an_admission_webhook_is_called_and_obeyed_as_by_kube_apiserver() {
    let kube = KubeApiserver::start();
    for (ours, theirs) in std::iter::zip(exchanges(&Server::start("")), exchanges(&kube.api)) {
        assert_eq!(ours.to_string(), theirs.to_string());
    }
}

#[test]
fn a_conversion_webhook_cannot_set_a_malformed_label() {
    let server = Server::start("");
    let webhook = Webhook::start(|request| {
        let mut object = request["objects"][0].clone();
        object.set("apiVersion", request["desiredAPIVersion"].clone());
        object.set_meta("labels", json!({"a b": "c"}));
        json!({"result": {"status": "Success"}, "convertedObjects": [object]})
    });
    let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({
        "group": "example.com", "scope": "Cluster", "names": {"plural": "xs", "kind": "X"},
        "versions": [version("v1", true), version("v2", false)],
        "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": webhook.config}},
    });
    server.send("POST", CRDS, &json!({"metadata": {"name": "xs.example.com"}, "spec": spec})).is(201);
    let reply = server.post("/apis/example.com/v2/xs", "{apiVersion: example.com/v2, kind: X, metadata: {name: a}}");
    reply.refused(500, "metadata.labels");
    server.get("/apis/example.com/v1/xs/a").is(404);
}
