//! Rewrites a plugin's objects into their storage version. What is left is read off the objects themselves, so a
//! crash loses nothing.

use std::time::Duration;

use api::{Json, Result};
use serde_json::{Value, json};

use super::driver::Again;
use crate::call::{Call, Target};
use crate::pipeline;
use crate::plugins::data;

/// Progress is written to the status after this many objects.
const STEP: usize = 1000;
const AT_ONCE: usize = 50;
const AFTER_FAILURE: Duration = Duration::from_secs(10);

pub async fn step(call: &Call, status: &Target, plugin: &Value) -> Result<Again> {
    let wanted = &plugin["status"]["active"]["spec"]["storageVersions"];
    let Some(loaded) = call.server.plugins.loaded(plugin.name()) else {
        return Ok((!wanted.is_null()).then_some(Duration::from_secs(1)));
    };
    let resources: Vec<_> =
        loaded.resources.iter().filter(|resource| wanted.get(resource.definition.full_name()).is_some()).collect();
    if resources.is_empty() {
        return Ok(None);
    }
    let (mut total, mut stale) = (0, Vec::new());
    for resource in &resources {
        let (served, snapshot) = (resource.cheapest(), resource.collection.snapshot());
        total += snapshot.len();
        stale.extend(
            snapshot
                .all()
                .filter(|object| !object.json.starts_with(served.opening().as_bytes()))
                .map(|object| (served.clone(), object.clone())),
        );
    }
    let (mut rewritten, mut failure) = (0, None);
    for batch in stale.chunks(AT_ONCE) {
        let mut rewrites = Vec::new();
        for (served, object) in batch {
            rewrites.push(pipeline::rewrite(
                call,
                Target::new(served.clone(), object.namespace(), object.name()),
                object,
            ));
        }
        for outcome in futures::future::join_all(rewrites).await {
            rewritten += usize::from(outcome.is_ok());
            failure = failure.or(outcome.err().map(|status| status.message));
        }
        if rewritten >= STEP {
            break;
        }
    }
    for resource in resources.iter().filter(|_| stale.is_empty()).collect::<Vec<_>>() {
        data::record(&call.server.storage, resource, &format!("plugin/{}", plugin.name()), true).await?;
    }
    // Done is only ever reported by a pass that found nothing to do.
    let remaining = (stale.len() - rewritten).max(usize::from(!stale.is_empty()));
    let progress = json!({ "total": total, "remaining": remaining, "error": failure });
    pipeline::edit(call, status, |latest| {
        if latest["status"]["active"] == plugin["status"]["active"] {
            latest.at("status").set("migration", progress.clone())
        }
    })
    .await?;
    Ok((!stale.is_empty()).then_some(if rewritten == 0 { AFTER_FAILURE } else { Duration::ZERO }))
}
