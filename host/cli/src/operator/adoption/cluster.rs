//! What both directions ask of a cluster.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use api::Json;
use api::encoding::media;
use client::{Client, escape, object_path};
use serde_json::Value;

use crate::operator::find_at;
use crate::terminal;

/// Enough for a server to restart, or for a cluster to look at its APIServices again.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// For a change to reach every kube-apiserver, and a write that was past its checks to be stored.
pub const SETTLE: Duration = Duration::from_secs(1);
/// Objects in one request. With their wrapping, they stay under the limit on a body.
const BATCH_BYTES: usize = 1 << 20;
/// Writes to a cluster in progress at once.
pub const CONCURRENT_WRITES: usize = 32;

pub fn crd_path(name: &str) -> String {
    object_path("apiextensions.k8s.io", "v1", "", "customresourcedefinitions", name)
}

pub fn api_service_path(group: &str, version: &str) -> String {
    object_path("apiregistration.k8s.io", "v1", "", "apiservices", &format!("{version}.{group}"))
}

/// The APIService through which the cluster reaches the server. None if the server is standalone.
pub async fn own_api_service(client: &Client) -> Result<Option<Value>> {
    let (group, version) = api::object::split_api_version(api::plugin::API_VERSION);
    let found = find_at(client, &api_service_path(group, version)).await?;
    if !found.is_null() && found.meta("labels")["app.kubernetes.io/managed-by"] != "wasm-apiserver" {
        bail!("the server does not register its own APIServices: start it with --api-service");
    }
    Ok(Some(found).filter(|found| !found.is_null()))
}

pub fn served_versions(crd: &Value) -> impl Iterator<Item = &str> {
    let versions = crd["spec"]["versions"].items().iter();
    versions.filter(|version| version["served"].is_true()).map(|version| version["name"].text())
}

pub fn key_of(object: &Value) -> String {
    store::cache::object_key(object.namespace(), object.name())
}

/// Every object at one revision, in the order of their keys, and that revision.
pub async fn list_all(client: &Client, path: &str) -> api::Result<(Vec<Value>, i64)> {
    let mut items = Vec::new();
    let revision = each_page(client, path, media::JSON, |page| items.extend(page)).await?;
    items.sort_by_cached_key(key_of);
    Ok((items, revision))
}

/// Returns the list's resource version, or 0 if that is not a number.
pub async fn each_page(
    client: &Client,
    path: &str,
    accept: &str,
    mut take: impl FnMut(Vec<Value>),
) -> api::Result<i64> {
    let mut token = String::new();
    loop {
        let mut page = client.get_as(&format!("{path}?limit=500&continue={}", escape(&token)), accept).await?;
        take(page.items_at("items").iter_mut().map(Value::take).collect());
        token = page.meta("continue").text().into();
        if token.is_empty() {
            return Ok(page.meta("resourceVersion").text().parse().unwrap_or_default());
        }
    }
}

/// There is always one, though it may be empty.
pub fn batches(items: &[Value]) -> Vec<&[Value]> {
    let (mut all, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (index, size) in items.iter().map(|item| item.to_string().len()).enumerate() {
        if bytes > 0 && bytes + size > BATCH_BYTES {
            all.push(&items[start..index]);
            (start, bytes) = (index, 0);
        }
        bytes += size;
    }
    all.push(&items[start..]);
    all
}

/// Asks until `obstacle` finds none. An error counts as one, since a server may be restarting.
pub async fn wait_for(what: &str, obstacle: impl AsyncFn() -> Result<Option<String>>) -> Result<()> {
    let began = Instant::now();
    let wait = async {
        while let Some(why) = obstacle().await.unwrap_or_else(|error| Some(format!("{error:#}"))) {
            if began.elapsed() > PATIENCE {
                bail!("gave up waiting for {what}: {why}");
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    };
    terminal::during(&format!("Waiting for {what}"), wait).await
}

/// Reads, changes and writes an object, again if someone else got in first.
pub async fn edit(client: &Client, path: &str, change: impl Fn(&mut Value)) -> api::Result<()> {
    loop {
        let mut object = client.get(path).await?;
        change(&mut object);
        match client.send(client::Method::PUT, path, &object).await {
            Err(status) if status.is_conflict() => {}
            outcome => return outcome.map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_keep_every_item_in_order_and_a_large_one_goes_alone() {
        let items =
            [10, BATCH_BYTES + 1, BATCH_BYTES / 2, 10, BATCH_BYTES / 2].map(|size| Value::from("x".repeat(size)));
        assert_eq!(batches(&items).iter().map(|batch| batch.len()).collect::<Vec<_>>(), [1, 1, 2, 1]);
        assert_eq!(batches(&items).concat(), items);
        assert_eq!(batches(&[]).len(), 1);
    }
}
