//! Events, which the core group and `events.k8s.io` both serve, under different field names.

use std::time::Duration;

use super::kind::{ColumnRow, Kind};
use api::builtin::Type;
use api::{FieldErrors, Json, Result, names, time};
use model::{Attributes, StrategyOptions};
use serde_json::{Value, json};

/// Core names, and their `events.k8s.io` names.
const RENAMED: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
    ("count", "deprecatedCount"),
];

const COLUMNS: &[ColumnRow] = &[
    ("Last Seen", "string", ""),
    ("Type", "string", ""),
    ("Reason", "string", ""),
    ("Object", "string", ""),
    ("+Subobject", "string", ""),
    ("+Source", "string", ""),
    ("Message", "string", ""),
    ("+First Seen", "string", ""),
    ("+Count", "count", ""),
    ("+Name", "string", ".metadata.name"),
];

macro_rules! selectable {
    ($($name:literal $(= $path:literal)?),*) => { &[$(($name, selectable!(@path $name $($path)?))),*] };
    (@path $name:literal) => { concat!(".", $name) };
    (@path $name:literal $path:literal) => { $path };
}

pub fn kinds(ttl: Duration) -> Vec<Kind> {
    let shared = |api_version, name| Kind {
        short_names: &["ev"],
        stored_as: "v1",
        options: StrategyOptions {
            validate_name: name,
            allow_create_on_update: true,
            ttl: Some(ttl),
            ..StrategyOptions::BUILTIN
        },
        columns: COLUMNS,
        cells,
        convert,
        validate,
        ..Kind::namespaced(api_version, "Event")
    };
    let core = selectable!(
        "involvedObject.kind",
        "involvedObject.namespace",
        "involvedObject.name",
        "involvedObject.uid",
        "involvedObject.apiVersion",
        "involvedObject.resourceVersion",
        "involvedObject.fieldPath",
        "reason",
        "reportingComponent",
        "source" = ".source.component",
        "type"
    );
    let current = selectable!(
        "regarding.kind",
        "regarding.namespace",
        "regarding.name",
        "regarding.uid",
        "regarding.apiVersion",
        "regarding.resourceVersion",
        "regarding.fieldPath",
        "reason",
        "reportingController",
        "type"
    );
    vec![
        Kind { selectable: core, ..shared("v1", names::path_segment as names::Check) },
        Kind { selectable: current, type_name: "EventsEvent", ..shared("events.k8s.io/v1", names::dns_subdomain) },
    ]
}

fn convert(mut event: Value, api_version: &str) -> Value {
    let to_core = api_version == "v1";
    for (from, to) in RENAMED.map(|(core, current)| if to_core { (current, core) } else { (core, current) }) {
        if let value @ (Value::String(_) | Value::Number(_) | Value::Object(_)) = event.unset(from) {
            event.set(to, value);
        }
    }
    // Both types have the same value types, so this only fills and drops empty fields.
    Type::named(if to_core { "Event" } else { "EventsEvent" }).normalize(&mut event).unwrap_or_default();
    event
}

fn cells(event: &Value) -> Value {
    let event = convert(event.clone(), "v1");
    let first_of = |values: &[&Value]| {
        values.iter().find_map(|value| value.as_str().filter(|text| !text.is_empty())).unwrap_or_default().to_owned()
    };
    let first_seen = first_of(&[&event["firstTimestamp"], &event["eventTime"]]);
    let about = &event["involvedObject"];
    let last_seen =
        first_of(&[&event["series"]["lastObservedTime"], &event["lastTimestamp"], &first_seen.as_str().into()]);
    let source = [
        first_of(&[&event["source"]["component"], &event["reportingComponent"]]),
        first_of(&[&event["source"]["host"], &event["reportingInstance"]]),
    ];
    json!({
        "Last Seen": time::age(&last_seen), "Type": event["type"].text(), "Reason": event["reason"].text(),
        "Object": format!("{}/{}", about["kind"].text().to_lowercase(), about["name"].text()).trim_end_matches('/'),
        "Subobject": about["fieldPath"].text(), "Source": source.join(", ").trim_end_matches(", "), "Message": event["message"].text().trim(),
        "First Seen": time::age(&first_seen), "Count": event["series"]["count"].as_i64().or(event["count"].as_i64()).unwrap_or(1),
    })
}

fn validate(write: &Attributes<'_>, sent: &Value, errors: &mut FieldErrors) -> Result<()> {
    let event = convert(sent.clone(), "v1");
    let about = event["involvedObject"]["namespace"].text();
    let is_timed = !event["eventTime"].is_null();
    let fits = if about.is_empty() {
        event.namespace() == "default" || (is_timed && event.namespace() == "kube-system")
    } else {
        is_timed || about == event.namespace()
    };
    if !fits {
        errors.invalid("involvedObject.namespace", about, "does not match event.namespace");
    }
    if is_timed {
        errors.check_required("reportingComponent", event["reportingComponent"].text(), names::qualified_name);
        for (key, longest) in [("reportingInstance", 128), ("action", 128), ("reason", 128), ("message", 1024)] {
            match event[key].text().len() {
                0 if key != "message" => errors.required(key, ""),
                length if length > longest => errors.invalid(key, "", format!("can have at most {longest} characters")),
                _ => {}
            }
        }
    }
    match write.old {
        _ if sent["apiVersion"] == "v1" => {}
        Some(old) => ["note", "reason", "type", "action", "regarding", "related", "eventTime"]
            .iter()
            .for_each(|key| errors.immutable(key, &sent[key], &old[key])),
        None if !is_timed => errors.required("eventTime", ""),
        None if !["Normal", "Warning"].contains(&event["type"].text()) => {
            errors.invalid("type", "", format!("has invalid value: {}", event["type"].text()))
        }
        None => {}
    }
    Ok(())
}
