//! Repairs the owner references to objects that a cluster has given new uids.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use api::Json;
use api::encoding::media::AGGREGATED_DISCOVERY;
use api::plugin::adoption::FORMER_UID_ANNOTATION;
use client::{Client, Method, collection_path, object_path};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::operator::adoption::cluster::{CONCURRENT_WRITES, each_page};

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io,application/json";

/// By name and former uid. A manifest that was saved and applied under another name has the same annotation.
#[derive(Default, PartialEq)]
pub struct NewUids(HashMap<[String; 2], String>);

impl NewUids {
    pub fn of<'a>(copies: impl IntoIterator<Item = &'a Value>) -> Self {
        let former =
            |copy: &Value| [copy.name(), copy.meta("annotations")[FORMER_UID_ANNOTATION].text()].map(String::from);
        Self(copies.into_iter().map(|copy| (former(copy), copy.uid().into())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether anything has changed.
    pub fn repair(&self, object: &mut Value) -> bool {
        let mut has_changed = false;
        for reference in object.at("metadata").items_at("ownerReferences") {
            if let Some(uid) = self.0.get(&["name", "uid"].map(|key| reference[key].text().to_owned())) {
                reference.set("uid", uid.as_str());
                has_changed = true;
            }
        }
        has_changed
    }
}

/// A group, a version and a plural.
pub type Resource = [String; 3];

/// The resources whose objects a garbage collector may delete, other than the `moving` ones. It fails if an API is
/// unavailable, unless that is `ignored`: its objects would be deleted when it came back.
pub async fn collectable(client: &Client, moving: &[&str], ignored: &[String]) -> Result<Vec<Resource>> {
    let (host, version) = api::object::split_api_version(api::plugin::API_VERSION);
    let mut found = vec![[host, version, api::plugin::PLURAL].map(String::from)];
    for root in ["/api", "/apis"] {
        for group in client.get_as(root, AGGREGATED_DISCOVERY).await?["items"].items() {
            for version in group["versions"].items() {
                let name = api::object::api_version(group.name(), version["version"].text());
                if ignored.contains(&name) || group.name() == host {
                    continue;
                }
                ensure!(
                    version["freshness"] != "Stale",
                    "{name} is unavailable, so owner references there cannot be repaired: mend it, or if it has none, pass --ignore-api {name}"
                );
                for resource in version["resources"].items() {
                    let plural = resource["resource"].text();
                    let is_collectable =
                        ["list", "watch", "delete", "patch"].iter().all(|verb| resource["verbs"].has_text(verb));
                    let is_known = found
                        .iter()
                        .any(|[own_group, _, own_plural]| own_group == group.name() && own_plural == plural);
                    if is_collectable
                        && !is_known
                        && plural != "events"
                        && !moving.contains(&&*api::status::qualified(plural, group.name()))
                    {
                        found.push([group.name(), version["version"].text(), plural].map(String::from));
                    }
                }
            }
        }
    }
    Ok(found)
}

/// The metadata of each object that `change` has changed.
async fn find(
    client: &Client,
    [group, version, plural]: &Resource,
    change: impl Fn(&mut Value) -> bool,
) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    let take = |page: Vec<Value>| {
        found.extend(page.into_iter().filter_map(|mut object| change(&mut object).then_some(object)))
    };
    let listed = each_page(client, &collection_path(group, version, "", plural), METADATA_LIST, take).await;
    listed.with_context(|| format!("cannot look for dependents among {}", api::status::qualified(plural, group)))?;
    Ok(found)
}

/// Looks again until it finds none, since a controller may have written an old uid meanwhile. Returns how many it wrote.
pub async fn repair_all(client: &Client, resources: &[Resource], new_uids: &NewUids) -> Result<usize> {
    const ROUNDS: usize = 20;
    let mut total = 0;
    for _ in 0..ROUNDS {
        let mut found = 0;
        for resource @ [group, version, plural] in resources.iter().filter(|_| !new_uids.is_empty()) {
            let repaired = find(client, resource, |object| new_uids.repair(object)).await?;
            found += repaired.len();
            let write = |object: Value| async move {
                let metadata = json!({ "ownerReferences": object.meta("ownerReferences"), "resourceVersion": object.meta("resourceVersion") });
                let path = object_path(group, version, object.namespace(), plural, object.name());
                match client.send(Method::PATCH, &path, &json!({ "metadata": metadata })).await {
                    Err(status) if status.is_conflict() || status.is_not_found() => Ok(0),
                    outcome => outcome.map(|_| 1).with_context(|| format!("cannot repair {path}")),
                }
            };
            let writes = futures::stream::iter(repaired).map(write).buffer_unordered(CONCURRENT_WRITES);
            total += writes.try_collect::<Vec<usize>>().await?.iter().sum::<usize>();
        }
        if found == 0 {
            return Ok(total);
        }
    }
    anyhow::bail!("something keeps writing owner references with the old uids: stop that controller")
}
