use futures::FutureExt;
use serde_json::{Value, json};
use wasm_apiserver_api::apply::{Ownership, Versions, Writer};
use wasm_apiserver_api::schema::{Schema, Shape};
use wasm_apiserver_api::{Json, Result};

use crate::{COLLECTIONS, with_spec, yaml};

struct OneVersion(Schema);

impl Versions for OneVersion {
    fn shape(&self, _: &str) -> Option<Shape<'_>> {
        Some(self.0.root())
    }

    async fn convert(&self, object: Value, _: &str) -> Result<Value> {
        Ok(object)
    }
}

/// Runs steps of the form `MANAGER apply|force|update SPEC`, and returns the last `spec`. Only the last may fail.
fn run(steps: &[&str]) -> Result<Value> {
    let versions = OneVersion(with_spec(COLLECTIONS));
    let with = |spec: Value| json!({ "apiVersion": "g/v1", "kind": "K", "metadata": { "name": "x" }, "spec": spec });
    let mut object = with(json!({}));
    let mut managed_fields = Value::Null;
    for (index, step) in steps.iter().enumerate() {
        let [manager, verb, spec] = step.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{step}") };
        let writer = Writer { manager, api_version: "g/v1", subresource: "", ignored: &[] };
        let sent = with(yaml(spec));
        let mut ownership = Ownership::decode(&managed_fields).unwrap_or_default();
        let outcome = match verb {
            "update" => {
                ownership.record_update(&object, &sent, writer, &versions).now_or_never().unwrap().map(|()| sent)
            }
            _ => ownership.apply(&object, &sent, writer, verb == "force", &versions).now_or_never().unwrap(),
        };
        assert!(outcome.is_ok() || index + 1 == steps.len(), "{step}: {outcome:?}");
        object = outcome?;
        managed_fields = ownership.encode().into();
    }
    Ok(object.unset("spec"))
}

#[test]
fn an_apply_adds_what_it_names_and_removes_what_only_it_owned() {
    let cases: &[(&[&str], &str)] = &[
        (&["x apply {a: 1}", "y apply {b: 2}"], "{a: 1, b: 2}"),
        (&["x apply {a: 1, b: 2}", "x apply {a: 3}"], "{a: 3}"),
        (&["x apply {a: 1, b: 2}", "y apply {b: 2}", "x apply {a: 1}"], "{a: 1, b: 2}"),
        (&["x apply {a: 1, b: 2}", "y apply {b: 2}", "x apply {a: 1}", "y apply {a: 1}"], "{a: 1}"),
        (&["x apply {a: 1, b: 2}", "y update {a: 1, b: 3}", "x apply {a: 1}"], "{a: 1, b: 3}"),
        (&["x apply {a: 1, b: 2}", "y force {b: 3}", "x apply {a: 1}"], "{a: 1, b: 3}"),
        (&["x apply {set: [p]}", "y apply {set: [q]}"], "{set: [p, q]}"),
        (&["x apply {set: [p, r]}", "y apply {set: [q]}", "x apply {set: [r]}"], "{set: [r, q]}"),
        (&["x apply {atomicList: [p, q]}", "x apply {atomicList: [r]}"], "{atomicList: [r]}"),
        (&["x apply {map: {p: v}}", "y apply {map: {q: w}}"], "{map: {p: v, q: w}}"),
        (&["x apply {atomicMap: {p: v}}", "y force {atomicMap: {q: w}}"], "{atomicMap: {q: w}}"),
        (
            &["x apply {ports: [{name: p, port: 1}]}", "y apply {ports: [{name: p, host: h}]}"],
            "{ports: [{name: p, port: 1, host: h}]}",
        ),
        (&["x apply {ports: [{name: p}, {name: q}]}", "x apply {ports: [{name: q}]}"], "{ports: [{name: q}]}"),
    ];
    for (steps, expected) in cases {
        assert_eq!(run(steps), Ok(yaml(expected)), "{steps:?}");
    }
}

#[test]
fn changing_another_managers_field_is_a_conflict_that_names_it() {
    let cases: &[(&[&str], &[&str])] = &[
        (&["x apply {a: 1}", "y apply {a: 2}"], &[".spec.a"]),
        (&["x update {a: 1, b: 1}", "y apply {a: 2, b: 2}"], &[".spec.a", ".spec.b"]),
        (&["x update {a: 1}", "x apply {a: 2}"], &[".spec.a"]),
        (&["x apply {a: 1}", "y force {a: 2}", "x apply {a: 1}"], &[".spec.a"]),
        (&["x apply {atomicList: [p]}", "y apply {atomicList: [q]}"], &[".spec.atomicList"]),
        (&["x apply {atomicMap: {p: v}}", "y apply {atomicMap: {q: w}}"], &[".spec.atomicMap"]),
        (
            &["x apply {ports: [{name: p, port: 1}]}", "y apply {ports: [{name: p, port: 2}]}"],
            &[r#".spec.ports[name="p"].port"#],
        ),
    ];
    for (steps, fields) in cases {
        let status = run(steps).unwrap_err();
        assert_eq!(status.code, 409, "{steps:?}");
        let causes = status.details.unwrap().causes;
        assert_eq!(causes.iter().map(|cause| &cause.field).collect::<Vec<_>>(), *fields, "{steps:?}");
    }
}

#[test]
fn a_config_that_does_not_fit_the_schema_is_refused() {
    for spec in ["{a: text}", "{other: 1}", "{set: [p, p]}", "{ports: [{name: p}, {name: p}]}", "{ports: [{port: 1}]}"]
    {
        assert!(run(&[&format!("x apply {spec}")]).is_err(), "{spec}");
    }
    let message = run(&["x apply {a: text, ports: [{name: p, other: 1}, {name: p}]}"]).unwrap_err().message;
    let lines = [
        ".spec.a: expected numeric (int or float), got string",
        ".spec.ports[name=\"p\"].other: field not declared in schema",
        ".spec.ports: duplicate entries for key [name=\"p\"]",
    ];
    assert!(message.ends_with(&format!("errors:\n  {}", lines.join("\n  "))), "{message}");
}
