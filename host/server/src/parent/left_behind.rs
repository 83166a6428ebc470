//! A removed plugin's objects stay, and the parent no longer knows of them. So we note the uid of each namespace that
//! they lie in, and delete them when that namespace goes, as the parent would have.

use std::sync::Arc;
use std::time::Duration;

use api::{Json, Result};
use serde_json::{Value, json};
use store::cache::Collection;

use super::Parent;
use crate::plugins::data;
use crate::state::Server;

/// Named `plural.group`. Each maps namespaces to their uids.
const RECORDS: &str = "left-behind";
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(server: Arc<Server>, parent: Arc<Parent>) {
    loop {
        let seen = (server.registry.plugins.changed_at(), server.namespaces.changed_at());
        let outcome = {
            let _claim = server.claims.lock().await;
            sweep(&server, &parent, false).await
        };
        tokio::select! {
            () = server.registry.plugins.change_after(seen.0) => {}
            () = server.namespaces.change_after(seen.1) => {}
            () = tokio::time::sleep(RETRY_INTERVAL), if outcome.is_err() => {}
        }
    }
}

/// The caller holds the claims lock. `is_thorough` asks the parent about every namespace, since the mirror may be behind.
pub async fn sweep(server: &Arc<Server>, parent: &Parent, is_thorough: bool) -> Result<()> {
    let (storage, catalog) = (&server.storage, server.catalog());
    for record in storage.records(data::RECORDS).snapshot().all().cloned().collect::<Vec<_>>() {
        let (plural, group) = record.name().split_once('.').unwrap_or_default();
        let mut kept = Value::Null;
        if catalog.resource(group, plural).is_none() && catalog.absence(group, plural).is_none() {
            let (collection, noted) = (storage.cache.resource(group, plural), storage.record(RECORDS, record.name()));
            for name in namespaces(&collection) {
                let mirrored = server
                    .namespaces
                    .get(&name)
                    .map(|namespace| json!(namespace.value().uid()))
                    .filter(|uid| *uid == noted[&name]);
                let uid = match mirrored.filter(|_| !is_thorough) {
                    Some(uid) => uid,
                    None => json!(parent.namespace_now(&name).await?.as_ref().map_or("", Json::uid)),
                };
                if noted[&name].is_null() || noted[&name] == uid {
                    kept.set(&name, uid);
                } else {
                    storage.purge(&collection, &name).await?;
                }
            }
        }
        storage.edit_record(RECORDS, record.name(), |record| *record = kept.clone()).await?;
    }
    Ok(())
}

fn namespaces(collection: &Collection) -> Vec<String> {
    let snapshot = collection.snapshot();
    let after = |name: &str| {
        snapshot.range("", &format!("{name}/\u{10ffff}")).next().map(|object| object.namespace().to_owned())
    };
    let first = snapshot.all().next().map(|object| object.namespace().to_owned());
    std::iter::successors(first.filter(|name| !name.is_empty()), |name| after(name)).collect()
}
