//! Blanks what a server is free to choose, and finds where two answers differ.

use api::Json;
use serde_json::{Value, json};

use crate::harness::Reply;

const CHOSEN: [&str; 11] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
    "lastTransitionTime",
    "continue",
    "token",
    "expirationTimestamp",
    "storageVersionHash",
    "description",
    "extra",
];

/// The code, the warnings and the body. Of an error, its reason and its causes' reasons and fields, not its prose.
pub fn outline(reply: &Reply) -> Value {
    // For an unknown path kube-apiserver sends plain text, where we send the `Status` that it stands for.
    let is_plain_404 = reply.text == "404 page not found\n";
    let mut body = match reply.headers["content-type"].to_str().unwrap() {
        _ if is_plain_404 => api::Status::no_route().to_json(),
        "application/yaml" => json!({ "yaml": crate::harness::yaml(&reply.text) }),
        _ => reply.body.clone(),
    };
    if body["status"] == "Failure" {
        let mut causes: Vec<String> = body["details"]["causes"]
            .items()
            .iter()
            .map(|cause| format!("{} {}", cause["reason"].text(), cause["field"].text()))
            .collect();
        causes.sort();
        causes.dedup();
        body = json!({"reason": body["reason"], "causes": causes, "prose": body["message"]});
    }
    blank(&mut body);
    json!({"code": reply.code, "warnings": reply.warnings(), "body": body})
}

/// A deliberate difference, after which the two servers hold different objects: when an apply empties a map or a list,
/// kube-apiserver may leave a null there, and then refuse the result. We keep it empty.
pub fn trips_on_its_own_null(step: &str, ours: &Value, theirs: &Value) -> bool {
    let nulls = theirs["body"]["prose"].text().matches("Invalid value: \"null\"").count();
    let causes = theirs["body"]["causes"].items().len();
    step.starts_with("APPLY") && !step.contains("null") && ours["code"] == 200 && nulls > 0 && nulls == causes
}

pub fn blank(value: &mut Value) {
    // Entries are ordered by their times, which depend on where a second happens to end.
    value.items_at("managedFields").iter_mut().for_each(|entry| entry.set("time", entry["time"].is_string()));
    let is_server = |entry: &&mut Value| ["kube-apiserver", "wasm-apiserver"].contains(&entry["manager"].text());
    value.items_at("managedFields").iter_mut().filter(is_server).for_each(|entry| entry.set("manager", "the server"));
    value.items_at("managedFields").sort_by_key(Value::to_string);
    if value.get("generateName").is_some() {
        value.set("name", value["name"].text().len());
    }
    let is_time = |text: &str| {
        api::time::parse(text).is_some_and(|time| time.timestamp() > 1_700_000_000)
            || text.strip_suffix('s').is_some_and(|seconds| seconds.parse::<u8>().is_ok())
    };
    value.items_at("cells").iter_mut().filter(|cell| is_time(cell.text())).for_each(|cell| *cell = "a time".into());
    match value {
        Value::Object(map) => map.iter_mut().for_each(|(key, child)| {
            if CHOSEN.contains(&key.as_str()) && child != "" && !child["f:name"].is_object() {
                *child = "chosen".into()
            } else {
                blank(child)
            }
        }),
        Value::Array(items) => items.iter_mut().for_each(blank),
        _ => {}
    }
}

pub fn difference(path: &str, ours: &Value, theirs: &Value) -> Option<String> {
    let found = match (ours, theirs) {
        (Value::Object(a), Value::Object(b)) => {
            let mut keys = ["code".to_owned()]
                .into_iter()
                .chain(a.keys().cloned())
                .chain(b.keys().cloned())
                .filter(|key| key != "prose");
            keys.find_map(|key| difference(&format!("{path}.{key}"), &ours[&key], &theirs[&key]))
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).enumerate().find_map(|(index, (a, b))| difference(&format!("{path}[{index}]"), a, b))
        }
        _ => (ours != theirs).then(|| format!("{path}: ours {ours}, theirs {theirs}")),
    };
    let prose = [ours, theirs].map(|reply| reply["body"]["prose"].text());
    found.map(|found| {
        if prose == ["", ""] { found } else { format!("{found}\n    ours: {}\n    theirs: {}", prose[0], prose[1]) }
    })
}
