//! Behind kube-apiserver, a removed plugin's objects stay in storage, where the parent's namespace controller cannot
//! see them. So this notes the uid of each namespace that they lie in, and deletes them when that namespace goes.

use std::sync::Arc;
use std::time::Duration;

use api::manifest::HOST_GROUP;
use api::{Json, Result};
use async_trait::async_trait;
use model::{ActivationHook, CatalogSource, Controller, Namespaces, Storage};
use serde_json::{Value, json};
use store::cache::Collection;

use crate::name_lock::NameLock;
use crate::stored_data;

/// Named `plural.group`. Each maps namespaces to their uids.
const RECORDS: &str = "left-behind";
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct LeftBehindSweeper {
    pub storage: Arc<Storage>,
    pub catalogs: Arc<dyn CatalogSource>,
    pub namespaces: Arc<dyn Namespaces>,
    pub name_lock: NameLock,
}

#[async_trait]
impl Controller for LeftBehindSweeper {
    async fn run(&self) {
        let plugins = self.storage.cache.resource(HOST_GROUP, api::plugin::PLURAL);
        let namespaces = self.namespaces.cached();
        loop {
            let seen_plugins = plugins.changed_at();
            let seen_namespaces = namespaces.changed_at();
            let outcome = {
                let _claim = self.name_lock.lock().await;
                self.sweep(true).await
            };
            tokio::select! {
                () = plugins.change_after(seen_plugins) => {}
                () = namespaces.change_after(seen_namespaces) => {}
                () = tokio::time::sleep(RETRY_INTERVAL), if outcome.is_err() => {}
            }
        }
    }
}

#[async_trait]
impl ActivationHook for LeftBehindSweeper {
    /// A plugin must not bring back the objects of a deleted namespace, however far behind the cache is.
    async fn before_claim(&self) -> Result<()> {
        self.sweep(false).await
    }
}

impl LeftBehindSweeper {
    /// The caller holds the claims lock. Unless it `trusts_cache`, this asks the parent about every namespace.
    async fn sweep(&self, trusts_cache: bool) -> Result<()> {
        let catalog = self.catalogs.current();
        for resource in stored_data::recorded(&self.storage) {
            let (plural, group) = resource.split_once('.').unwrap_or_default();
            let mut kept = Value::Null;
            if catalog.resource(group, plural).is_none() && catalog.absence(group, plural).is_none() {
                let collection = self.storage.cache.resource(group, plural);
                let noted = self.storage.record(RECORDS, &resource);
                for name in namespaces(&collection) {
                    let cached = self.namespaces.cached().get(&name).map(|namespace| json!(namespace.value().uid()));
                    let uid = match cached.filter(|uid| trusts_cache && *uid == noted[&name]) {
                        Some(uid) => uid,
                        None => json!(self.namespaces.latest(&name).await?.as_ref().map_or("", Json::uid)),
                    };
                    if noted[&name].is_null() || noted[&name] == uid {
                        kept.set(&name, uid);
                    } else {
                        self.storage.purge(&collection, &name).await?;
                    }
                }
            }
            self.storage.edit_record(RECORDS, &resource, |record| *record = kept.clone()).await?;
        }
        Ok(())
    }
}

/// The namespaces in which a collection has objects.
fn namespaces(collection: &Collection) -> Vec<String> {
    let snapshot = collection.snapshot();
    let after = |name: &str| {
        snapshot.range("", &format!("{name}/\u{10ffff}")).next().map(|object| object.namespace().to_owned())
    };
    let first = snapshot.all().next().map(|object| object.namespace().to_owned());
    std::iter::successors(first.filter(|name| !name.is_empty()), |name| after(name)).collect()
}
