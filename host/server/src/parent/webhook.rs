//! Plugins as admission webhooks for the parent's resources.
//!
//! kube-apiserver shows a webhook no credentials, so the path holds a secret. Without it, anyone who reaches our port
//! could make a plugin say what it reads.

use std::sync::Arc;
use std::time::Duration;

use api::manifest::Phase;
use api::object::api_version;
use api::request::User;
use api::{Json, Result, Status};
use axum::body::Body;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::recent::Recent;
use crate::admission::plugins::judge;
use crate::call::{Call, Target};
use crate::catalog::{Resource, Served};
use crate::http::reply;
use crate::state::Server;
use crate::storage::Storage;
use crate::strategy::{CONNECT, CREATE, DELETE, UPDATE, Write};

pub const PREFIX: &str = "/admission/";
const RECORD: (&str, &str) = ("keys", "admission");
/// A review holds the new object and the old.
const REVIEW_BYTES: usize = 3 * api::limits::BODY_BYTES;

pub async fn make_secret(storage: &Storage) -> Result<()> {
    let fresh = uuid::Uuid::from_bytes(
        ring::rand::generate(&ring::rand::SystemRandom::new()).map_err(Status::internal)?.expose(),
    )
    .simple()
    .to_string();
    storage.edit_record(RECORD.0, RECORD.1, |record| record.set_default("secret", fresh.as_str())).await.map(drop)
}

pub fn path(server: &Server, phase: Phase, plugin: &str) -> String {
    format!("{PREFIX}{}/{}/{plugin}", server.storage.record(RECORD.0, RECORD.1)["secret"].text(), json!(phase).text())
}

pub async fn serve(server: &Arc<Server>, asked: &str, body: &mut Body) -> Result<Response> {
    let name = asked.rsplit('/').next().unwrap_or_default();
    // Hashes are compared, so that the time taken says nothing about the secret.
    let is_for = |phase: &Phase| api::sha256(path(server, *phase, name).as_bytes()) == api::sha256(asked.as_bytes());
    let phase =
        [Phase::Mutate, Phase::Validate].into_iter().find(is_for).ok_or_else(|| Status::new(401, "Unauthorized"))?;
    let _place = server.flow.enter(PREFIX, true).await?;
    let bytes = axum::body::to_bytes(std::mem::take(body), REVIEW_BYTES)
        .await
        .map_err(|_| Status::too_large(format!("limit is {REVIEW_BYTES}")))?;
    let request = api::encoding::json::parse_stored(&bytes).map_err(Status::bad_request)?.unset("request");
    server.storage.barrier().await?;

    let is_missing =
        |absence: &&crate::catalog::Absence| absence.plugin.as_deref() == Some(name) && !absence.rules.is_empty();
    let catalog =
        server.registry.awaiting(server, |catalog| !catalog.loading().any(|absence| is_missing(&absence))).await;
    if let Some(absence) = catalog.absences.iter().find(is_missing) {
        return Err(absence.status());
    }
    let operations = [(CREATE, "create"), (UPDATE, "update"), (DELETE, "delete"), (CONNECT, "create")];
    let (operation, verb) = operations
        .into_iter()
        .find(|(own, _)| request["operation"] == *own)
        .ok_or_else(|| Status::bad_request("the body is not an AdmissionReview"))?;
    let user: User = api::encoding::typed(&request["userInfo"]).map_err(Status::bad_request)?;
    let verb = if request["options"]["kind"] == "PatchOptions" { "patch" } else { verb };
    let call = Call::new(server, catalog.clone(), Arc::new(user), verb, Arc::default());
    let served = stand_in(&request).await?;
    let namespace = if served.is_namespaced() { request["namespace"].text() } else { "" };
    let target = Target::new(served, namespace, request["name"].text()).through(request["subResource"].text());
    let old = request.get("oldObject").filter(|old| !old.is_null());
    let write = Write { call: &call, target: &target, operation, old, dry_run: request["dryRun"].is_true() };

    // The parent may still call a plugin that has just been removed.
    let verdict = match catalog.policies.iter().find(|plugin| plugin.hooks.name == name) {
        Some(plugin) => judge(plugin, phase, &write, &request["object"]).await,
        None => Ok(None),
    };
    let mut response =
        json!({ "uid": request["uid"], "allowed": verdict.is_ok(), "warnings": call.notes.lock().warnings });
    match verdict {
        Ok(None) => {}
        Ok(Some(changed)) => {
            response.set("patchType", "JSONPatch");
            response.set("patch", BASE64_STANDARD.encode(patch(&request["object"], &changed).to_string()));
        }
        Err(status) => response.set("status", status.to_json()),
    }
    Ok(reply::json(&json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response })))
}

/// The resource that a review is about. It has no objects here.
async fn stand_in(request: &Value) -> Result<Served> {
    static KNOWN: std::sync::LazyLock<Recent<Served>> = std::sync::LazyLock::new(Recent::default);
    let resource = &request["resource"];
    let names = [
        &api_version(resource["group"].text(), resource["version"].text()),
        resource["resource"].text(),
        request["kind"]["kind"].text(),
    ];
    // A Namespace is sent as if it were inside itself.
    let namespaced = !request["namespace"].text().is_empty() && names[..2] != ["v1", "namespaces"];
    let make = async {
        let collection = store::cache::Cache::default().resource(resource["group"].text(), names[1]);
        Ok((Resource::foreign(names, namespaced, collection)?.preferred(), Duration::from_secs(3600)))
    };
    KNOWN.get(&format!("{names:?} {namespaced}"), make).await
}

/// A JSON Patch that replaces each top-level field which differs.
fn patch(before: &Value, after: &Value) -> Value {
    let pointer = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
    let removed = before
        .entries()
        .keys()
        .filter(|key| after.get(key).is_none())
        .map(|key| json!({ "op": "remove", "path": pointer(key) }));
    let set = after.entries().iter().filter(|(key, value)| before.get(key) != Some(value));
    removed.chain(set.map(|(key, value)| json!({ "op": "add", "path": pointer(key), "value": value }))).collect()
}
