//! Rewrites a plugin's objects into their storage version. What is left is read off the objects themselves, so a
//! crash loses nothing.

use std::sync::Arc;
use std::time::Duration;

use api::Result;
use api::plugin::Migration;
use controllers::Requeue;
use model::{RequestContext, Resource, Served, Storage, Target};
use store::cache::Object;

use crate::stored_data;

/// Progress is written to the status after this many objects.
const STEP: usize = 1000;
const CONCURRENT_REWRITES: usize = 50;
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Rewrites some objects. Returns the progress, and when to take the next step.
pub async fn step(
    context: &RequestContext,
    storage: &Storage,
    resources: &[Arc<Resource>],
) -> Result<(Migration, Requeue)> {
    let mut progress = Migration::default();
    let mut stale: Vec<(Served, Arc<Object>)> = Vec::new();
    for resource in resources {
        let served = resource.storage_version();
        let snapshot = resource.collection.snapshot();
        progress.total += snapshot.len();
        let in_other_versions =
            snapshot.all().filter(|object| !object.json.starts_with(served.json_prefix().as_bytes()));
        stale.extend(in_other_versions.map(|object| (served.clone(), object.clone())));
    }
    if stale.is_empty() {
        for resource in resources {
            stored_data::record(storage, resource, true).await?;
        }
        return Ok((progress, Requeue::never()));
    }
    let mut rewritten = 0;
    for batch in stale.chunks(CONCURRENT_REWRITES) {
        let mut rewrites = Vec::new();
        for (served, object) in batch {
            rewrites.push(pipeline::rewrite(
                context,
                Target::new(served.clone(), object.namespace(), object.name()),
                object,
            ));
        }
        for outcome in futures::future::join_all(rewrites).await {
            rewritten += usize::from(outcome.is_ok());
            progress.error = progress.error.or(outcome.err().map(|status| status.message));
        }
        if rewritten >= STEP {
            break;
        }
    }
    // Only a pass that finds nothing to do may report that nothing remains.
    progress.remaining = (stale.len() - rewritten).max(1);
    Ok((
        progress,
        if rewritten == 0 { Requeue::with_backoff_from(AFTER_FAILURE) } else { Requeue::after(Duration::ZERO) },
    ))
}
