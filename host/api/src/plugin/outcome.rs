//! What a reconcile asks of the host. `docs/reference/plugin-contract.md` is the reference.

use std::collections::HashSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::limits::{CHILDREN, OUTCOME_EVENTS};
use crate::{Json, names};

/// On each child, these labels name the plugin and the controller that made it.
pub const PLUGIN_LABEL: &str = "wasm-apiserver.io/plugin";
pub const CONTROLLER_LABEL: &str = "wasm-apiserver.io/controller";

/// The rest of a child's metadata is the server's, and a type's zero values for it mean nothing.
const CHILD_METADATA: [&str; 6] = ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
const LONGEST_REQUEUE: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// None leaves the children as they are.
    pub children: Option<Vec<Value>>,
    pub status: Option<Value>,
    pub events: Vec<Event>,
    pub requeue_after: Option<Duration>,
    /// The reconcile has failed, and its status and events may say so.
    pub error: Option<String>,
    /// Trying again would not help.
    pub is_terminal: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Hash, Deserialize)]
pub struct Event {
    #[serde(rename = "type", default)]
    pub kind: EventType,
    pub reason: String,
    #[serde(default)]
    pub message: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Hash, Deserialize, serde::Serialize)]
pub enum EventType {
    #[default]
    Normal,
    Warning,
}

impl Event {
    pub fn warning(reason: &str, message: &str) -> Self {
        Self { kind: EventType::Warning, reason: reason.into(), message: message.into() }
    }
}

/// A null field is one that is not set, as a type's `Option` or `None` means it.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn check_child(child: &mut Value) -> Result<(), String> {
    for path in ["apiVersion", "kind", "metadata.name"] {
        if crate::object::lookup(child, path).text().is_empty() {
            return Err(format!("has no {path}"));
        }
    }
    for (key, check) in [("name", names::path_segment as names::Check), ("namespace", names::dns_label)] {
        let text = child.meta(key).text();
        if let Some(problem) = check(text).first().filter(|_| !text.is_empty()) {
            return Err(format!("has the {key} {text:?}: {problem}"));
        }
    }
    if child["apiVersion"] == "v1" && child["kind"] == "Secret" {
        // The server stores `stringData` as `data`, where an apply could never again remove a key or see it unchanged.
        for (key, text) in child.unset("stringData").entries() {
            let text = text.as_str().ok_or_else(|| format!("has a stringData.{key} that is not a string"))?;
            child.at("data").set(key, BASE64_STANDARD.encode(text));
        }
    }
    let is_set = |value: &Value| *value != "" && *value != json!([]) && *value != json!({});
    child.at("metadata").entries_mut().retain(|key, value| CHILD_METADATA.contains(&key.as_str()) && is_set(value));
    Ok(())
}

fn list(outcome: &mut Value, key: &str, most: usize) -> Result<Option<Vec<Value>>, String> {
    match outcome.unset(key) {
        Value::Null => Ok(None),
        Value::Array(items) if items.len() <= most => Ok(Some(items)),
        Value::Array(items) => Err(format!("has {} {key}, and the limit is {most}", items.len())),
        _ => Err(format!("has {key} that are not a list")),
    }
}

/// None for a negative number.
pub(super) fn delay(seconds: f64) -> Option<Duration> {
    (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.min(LONGEST_REQUEUE.as_secs_f64())))
}

impl Outcome {
    /// An error reads well after "the outcome".
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed = crate::encoding::json::parse(text.as_bytes());
        let mut outcome = parsed.map_err(|problem| format!("is not JSON: {problem}"))?.value;
        if !outcome.is_object() {
            return Err("is not a JSON object".into());
        }
        drop_nulls(&mut outcome);
        let mut children = list(&mut outcome, "children", CHILDREN)?;
        for (index, child) in children.iter_mut().flatten().enumerate() {
            check_child(child).map_err(|problem| format!("has a child that {problem} (children[{index}])"))?;
        }
        let events = list(&mut outcome, "events", OUTCOME_EVENTS)?.unwrap_or_default();
        let events: Vec<Event> = crate::encoding::typed(&events.into())
            .map_err(|problem| format!("has a malformed event: events{problem}"))?;
        if events.iter().any(|event| event.reason.is_empty()) {
            return Err("has an event with no reason".into());
        }
        let requeue_after = outcome.get("requeueAfterSeconds").map(|seconds| {
            seconds.as_f64().and_then(delay).ok_or("has a requeueAfterSeconds that is not a number of at least 0")
        });
        let error = outcome.get("error").map(crate::object::plain);
        let is_terminal = outcome["terminal"] == true;
        let status = outcome.entries_mut().remove("status");
        if status.as_ref().is_some_and(|status| !status.is_object()) {
            return Err("has a status that is not an object".into());
        }
        let children = children.filter(|_| error.is_none());
        Ok(Self { children, status, events, requeue_after: requeue_after.transpose()?, error, is_terminal })
    }
}

/// Puts each child in its namespace, and checks that no two are the same object.
/// `is_namespaced` says that of a child's kind, or why the controller cannot own it.
pub fn place_children(
    children: &mut [Value],
    owner_namespace: &str,
    is_namespaced: impl Fn(&Value) -> Result<bool, String>,
) -> Result<(), String> {
    let mut seen = HashSet::new();
    for child in children {
        let subject = format!("the child {} {:?}", child["kind"].text(), child.name());
        let is_namespaced = is_namespaced(child).map_err(|problem| format!("{subject} {problem}"))?;
        let problem = match (is_namespaced, owner_namespace, child.namespace()) {
            (false, "", "") => None,
            (false, "", _) => Some("is cluster-scoped, and has a namespace".into()),
            (false, ..) => Some("is cluster-scoped, and its owner is not: write it with the client".into()),
            (true, "", "") => Some("needs a namespace, since its owner has none".into()),
            (true, "", _) | (true, _, "") => None,
            (true, own, other) => (own != other)
                .then(|| format!("is in the namespace {other}, and its owner is in {own}: write it with the client")),
        };
        if let Some(problem) = problem {
            return Err(format!("{subject} {problem}"));
        }
        if !owner_namespace.is_empty() {
            child.set_meta("namespace", owner_namespace);
        }
        let group = crate::object::split_api_version(child["apiVersion"].text()).0;
        if !seen.insert([group, child["kind"].text(), child.namespace(), child.name()].map(String::from)) {
            return Err(format!("{subject} is listed twice"));
        }
    }
    Ok(())
}

/// Gives a child its owner reference, and the labels by which its controller knows it again.
pub fn mark_child(child: &mut Value, owner: &Value, plugin: &str, controller: &str) {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true,
    });
    let others = child.meta("ownerReferences").items().iter().filter(|other| other["uid"] != owner.uid());
    child.set_meta("ownerReferences", others.cloned().chain([reference]).collect::<Value>());
    let labels = child.at("metadata").at("labels");
    labels.set(PLUGIN_LABEL, plugin);
    labels.set(CONTROLLER_LABEL, controller);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn child(kind: &str, namespace: &str) -> Value {
        json!({ "apiVersion": "v1", "kind": kind, "metadata": { "name": "c", "namespace": namespace } })
    }

    #[test]
    fn a_malformed_outcome_is_refused_with_its_cause() {
        for (text, cause) in [
            ("{", "is not JSON"),
            ("[]", "is not a JSON object"),
            (r#"{"children": {}}"#, "not a list"),
            (r#"{"children": [null]}"#, "has no apiVersion (children[0])"),
            (
                r#"{"children": [{"apiVersion": "v1", "kind": "A", "metadata": {"generateName": "a"}}]}"#,
                "metadata.name",
            ),
            (r#"{"children": [{"apiVersion": "v1", "kind": "A", "metadata": {"name": "../a"}}]}"#, "has the name"),
            (r#"{"events": [{"type": "Odd", "reason": "A"}]}"#, "events[0].type"),
            (r#"{"events": [{"reason": ""}]}"#, "no reason"),
            (r#"{"requeueAfterSeconds": -1}"#, "at least 0"),
            (r#"{"status": 1}"#, "status that is not an object"),
        ] {
            let problem = Outcome::parse(text).unwrap_err();
            assert!(problem.contains(cause), "{text}: {problem}");
        }
    }

    #[test]
    fn only_a_list_in_an_outcome_with_no_error_speaks_for_the_children() {
        let children = |text| Outcome::parse(text).unwrap().children;
        assert_eq!(children(r#"{"children": [], "later": 1, "requeueAfterSeconds": 1e300}"#), Some(Vec::new()));
        for text in ["{}", r#"{"children": null}"#, r#"{"children": [], "error": "no"}"#] {
            assert_eq!(children(text), None, "{text}");
        }
    }

    #[test]
    fn a_child_loses_what_its_type_left_unset() {
        let metadata = json!({ "name": "c", "namespace": "", "uid": "u", "labels": {}, "creationTimestamp": null });
        let text = json!({ "children": [{ "apiVersion": "v1", "kind": "A", "metadata": metadata, "a": null }] });
        let expected = json!({ "apiVersion": "v1", "kind": "A", "metadata": { "name": "c" } });
        assert_eq!(Outcome::parse(&text.to_string()).unwrap().children, Some(vec![expected]));
    }

    #[test]
    fn a_secrets_text_is_applied_as_its_data() {
        let mut secret =
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s" }, "stringData": { "a": "bob" } });
        check_child(&mut secret).unwrap();
        assert_eq!((&secret["data"], &secret["stringData"]), (&json!({ "a": "Ym9i" }), &Value::Null));
    }

    #[test]
    fn a_child_lies_where_its_owner_can_own_it() {
        let place = |mut children: Vec<Value>, owner| {
            place_children(&mut children, owner, |child| Ok(child["kind"] == "Pod"))
                .map(|()| children[0].namespace().to_owned())
        };
        for (kind, namespace, owner, expected) in
            [("Pod", "", "a", "a"), ("Pod", "a", "a", "a"), ("Pod", "b", "", "b"), ("Node", "", "", "")]
        {
            assert_eq!(place(vec![child(kind, namespace)], owner), Ok(expected.into()));
        }
        for (kind, namespace, owner) in [("Pod", "b", "a"), ("Pod", "", ""), ("Node", "", "a"), ("Node", "a", "")] {
            assert!(place(vec![child(kind, namespace)], owner).is_err(), "{kind} {namespace} {owner}");
        }
        assert!(place(vec![child("Pod", ""), child("Pod", "a")], "a").unwrap_err().contains("twice"));
    }
}
