//! Keeps `managedFields` in step with each write. A computed resource has nowhere to keep them, so it has none.

use api::apply::{Ownership, Writer};
use api::options::WriteOptions;
use api::{Json, Result, Status, Subresource};
use serde_json::{Value, json};

use model::Target;

const FIELD: &str = "managedFields";

fn writer<'a>(target: &'a Target, manager: &'a str) -> Writer<'a> {
    let ignored: &[&str] = match target.subresource {
        Subresource::Status => &["spec"],
        Subresource::None if target.served.has_status() => &["status"],
        _ => &[],
    };
    Writer { manager, api_version: target.served.api_version(), subresource: target.subresource.as_str(), ignored }
}

/// What a create is compared with.
fn blank(target: &Target) -> Value {
    let mut blank = json!({ "apiVersion": target.served.api_version(), "kind": target.served.kind(), "metadata": {} });
    for (key, empty) in target.served.declared().empty_object.entries() {
        blank.entries_mut().entry(key).or_insert_with(|| empty.clone());
    }
    if let Some(builtin_type) = target.served.resource.builtin_type {
        builtin_type.normalize(&mut blank).unwrap_or_default();
    }
    blank
}

/// The object without its entries, and the entries.
fn split(target: &Target, object: Option<&Value>) -> (Value, Value) {
    let mut bare = object.cloned().unwrap_or_else(|| blank(target));
    let entries = bare.at("metadata").unset(FIELD);
    (bare, entries)
}

/// Gives the manager every field that `object` changes.
pub async fn record(target: &Target, options: &WriteOptions, old: Option<&Value>, object: &mut Value) {
    if target.served.resource.is_computed() {
        return object.set_meta(FIELD, Value::Null);
    }
    let (bare, stored) = split(target, old);
    let sent = object.at("metadata").unset(FIELD);
    let mut ownership = Ownership::for_update(if target.subresource.is_none() { &sent } else { &Value::Null }, &stored);
    // An object whose entries have been cleared stays untracked until it is next applied.
    if old.is_some() && ownership.is_empty() {
        return;
    }
    // If the object cannot be converted, its entries stay as they were, so that a write can still repair it.
    match ownership.record_update(&bare, object, writer(target, &options.manager), &*target.served.resource).await {
        Ok(()) => object.at("metadata").set_list(FIELD, ownership.encode()),
        Err(_) => object.set_meta(FIELD, stored),
    }
}

/// Server-side apply.
pub async fn apply(target: &Target, options: &WriteOptions, old: Option<&Value>, config: &Value) -> Result<Value> {
    let served = &target.served;
    let resource = &*target.served.resource;
    if config["apiVersion"] != served.api_version() || config["kind"] != served.kind() {
        let sent = config["apiVersion"].text();
        let kind = config["kind"].text();
        return Err(Status::bad_request(format!(
            "invalid object type: {sent}, Kind={kind}; expected {}, Kind={}",
            served.api_version(),
            served.kind()
        )));
    }
    if !config.meta(FIELD).is_null() {
        return Err(Status::bad_request("metadata.managedFields must be nil"));
    }
    let (live, stored) = split(target, old);
    let mut ownership = Ownership::decode(&stored).unwrap_or_default();
    if old.is_some() && ownership.is_empty() && !resource.is_computed() {
        ownership
            .record_update(
                &blank(target),
                &live,
                Writer { subresource: "", ..writer(target, "before-first-apply") },
                resource,
            )
            .await?;
    }
    let mut merged = ownership.apply(&live, config, writer(target, &options.manager), options.force, resource).await?;
    merged.at("metadata").set_list(FIELD, if resource.is_computed() { Vec::new() } else { ownership.encode() });
    Ok(merged)
}

/// The options of the writes that the server makes itself.
pub fn internal_write_options() -> WriteOptions {
    WriteOptions { manager: "wasm-apiserver".into(), ..WriteOptions::default() }
}
