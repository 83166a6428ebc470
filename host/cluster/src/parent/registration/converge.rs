//! Makes this server's objects in one of the parent's collections be the wanted ones.

use api::{Json, Result};
use client::{Client, Method, Reflector, collection_path};
use config::Service;
use model::{Fences, Storage};
use serde_json::{Value, json};

use super::is_registered_for;

/// Whether `present` says all that `wanted` does. The parent adds defaults.
fn satisfies(present: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(map) => map.iter().all(|(key, inner)| match key.as_str() {
            // Some hosted clusters add exemptions of their own.
            "matchExpressions" => {
                inner.items().iter().all(|wanted| present[key].items().iter().any(|other| satisfies(other, wanted)))
            }
            _ => satisfies(&present[key], inner),
        }),
        Value::Array(items) => {
            items.len() == present.items().len()
                && present.items().iter().zip(items).all(|(present, wanted)| satisfies(present, wanted))
        }
        scalar => present == scalar,
    }
}

/// Makes our objects in a collection be `wanted`. Returns whether they already were. One failure does not stop the rest.
pub async fn converge(
    client: &Client,
    storage: &Storage,
    service: &Service,
    reflector: &Reflector,
    (group, plural): (&str, &str),
    wanted: Vec<Value>,
) -> Result<bool> {
    let path = collection_path(group, "v1", "", plural);
    let present = reflector.values();
    let mut writes = Vec::new();
    for object in &wanted {
        match present.iter().find(|other| other.name() == object.name()) {
            None => writes.push((Method::POST, path.clone(), object.clone())),
            Some(other) if is_registered_for(other, service) && !satisfies(other, object) => {
                let mut replacement = json!({ "metadata": other["metadata"] });
                api::patch::merge(&mut replacement, object);
                writes.push((Method::PUT, format!("{path}/{}", object.name()), replacement));
            }
            Some(_) => {}
        }
    }
    for unwanted in present
        .iter()
        .filter(|other| is_registered_for(other, service) && wanted.iter().all(|object| object.name() != other.name()))
    {
        let preconditions = json!({ "preconditions": { "resourceVersion": unwanted.meta("resourceVersion") } });
        writes.push((Method::DELETE, format!("{path}/{}", unwanted.name()), preconditions));
    }
    if !writes.is_empty() {
        // If this replica still leads, no successor had written what was read above. Its versions guard the rest.
        storage.barrier().await?;
        Fences::current().require_holding()?;
    }
    let mut outcome = Ok(writes.is_empty());
    for (method, path, body) in writes {
        match client.send(method, &path, &body).await {
            Err(status) if !status.is_not_found() && outcome.is_ok() => outcome = Err(status),
            _ => {}
        }
    }
    outcome
}
