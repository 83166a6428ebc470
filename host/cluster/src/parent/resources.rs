//! The parent's resources as plugins read them: found through discovery, and mirrored from their first use.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::API_SERVICE_GROUP;
use api::encoding::media::AGGREGATED_DISCOVERY;
use api::manifest::Grant;
use api::object::api_version;
use api::request::Action;
use api::{Json, Result, Status, Verb};
use async_trait::async_trait;
use client::{Client, Reflector, Selection, TtlCache, collection_path, parent_failure};
use config::Service;
use model::{Discovered, ParentResources, ReadOnlyBackend, Resource, Served};
use parking_lot::Mutex;
use serde_json::Value;

const DISCOVERY_LIFE: Duration = Duration::from_secs(5);

pub struct MirroredResources {
    client: Client,
    /// The Service through which the parent reaches this server, if the server registers itself.
    service: Option<Service>,
    discovery: TtlCache<Arc<[Discovered]>>,
    mirrors: Mutex<HashMap<Discovered, (Served, Arc<Reflector>)>>,
}

fn listed(document: &Value) -> impl Iterator<Item = Discovered> {
    let versions = document["items"]
        .items()
        .iter()
        .flat_map(|group| group["versions"].items().iter().map(move |version| (group.name(), version)));
    versions.flat_map(|(group, version)| {
        let watchable = version["resources"]
            .items()
            .iter()
            .filter(|resource| resource["verbs"].has_text("list") && resource["verbs"].has_text("watch"));
        watchable.map(move |resource| Discovered {
            group: group.into(),
            version: version["version"].text().into(),
            plural: resource["resource"].text().into(),
            kind: resource["responseKind"]["kind"].text().into(),
            namespaced: resource["scope"] == "Namespaced",
        })
    })
}

impl MirroredResources {
    pub fn new(client: Client, service: Option<Service>) -> Self {
        Self { client, service, discovery: TtlCache::default(), mirrors: Mutex::default() }
    }

    fn follow(&self, found: &Discovered) -> Result<(Served, Arc<Reflector>)> {
        let mut mirrors = self.mirrors.lock();
        if !mirrors.contains_key(found) {
            let Discovered { group, version, plural, kind, namespaced } = found;
            let api_version = &api_version(group, version);
            let reflector =
                Reflector::start(&self.client, Selection { api_version, kind, plural, ..Selection::default() }, None);
            let backend = Arc::new(ReadOnlyBackend(reflector.collection.clone()));
            let resource = Resource::foreign([api_version, plural, kind], *namespaced, backend)?;
            mirrors.insert(found.clone(), (resource.preferred(), reflector));
        }
        Ok(mirrors[found].clone())
    }
}

#[async_trait]
impl ParentResources for MirroredResources {
    async fn discover(&self) -> Result<Arc<[Discovered]>> {
        let ask = async {
            let mut found = Vec::new();
            for root in ["/api", "/apis"] {
                let document = self
                    .client
                    .get_as(root, AGGREGATED_DISCOVERY)
                    .await
                    .map_err(|status| parent_failure("read discovery", &status))?;
                if document["kind"] != "APIGroupDiscoveryList" {
                    return Err(Status::internal(
                        "the parent cluster has no aggregated discovery: Kubernetes 1.30 or later is needed",
                    ));
                }
                found.extend(listed(&document));
            }
            Ok((found.into(), DISCOVERY_LIFE))
        };
        self.discovery.get("", ask).await
    }

    async fn mirror(&self, group: &str, version: &str, plural: &str) -> Result<Option<Served>> {
        let all = self.discover().await?;
        let found = all
            .iter()
            .find(|own| own.group == group && own.plural == plural && (version.is_empty() || own.version == version));
        let Some((served, mirror)) = found.map(|found| self.follow(found)).transpose()? else { return Ok(None) };
        mirror
            .current()
            .await
            .map(|()| Some(served))
            .map_err(|status| parent_failure(&format!("watch {plural}"), &status))
    }

    async fn may_read(&self, grant: &Grant) -> Result<bool> {
        for verb in [Verb::List, Verb::Watch] {
            let action = Action::on(verb, &grant.group, &grant.resource, "", "");
            if !self.client.review_own_access(&action).await?["allowed"].is_true() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn conflict(&self, group: &str) -> Result<Option<String>> {
        let Some(ours) = &self.service else { return Ok(None) };
        let all = self.client.get(&collection_path(API_SERVICE_GROUP, "v1", "", "apiservices")).await?;
        let is_another_servers = |api_service: &&Value| {
            let service = &api_service["spec"]["service"];
            api_service["spec"]["group"] == group
                && (service["namespace"] != *ours.namespace || service["name"] != *ours.name)
        };
        let other = all["items"].items().iter().find(is_another_servers);
        Ok(other.map(|other| {
            format!("the cluster already serves the group {group} (APIService {}): choose another group", other.name())
        }))
    }

    async fn prefetch(&self, grants: &[Grant]) {
        let is_any_failing = self.mirrors.lock().values().any(|(_, mirror)| mirror.is_failing());
        let served = if is_any_failing { self.discover().await.ok() } else { None };
        self.mirrors.lock().retain(|own, _| {
            grants.iter().any(|grant| grant.covers(&own.group, &own.plural))
                && served.as_ref().is_none_or(|served| served.contains(own))
        });
        let is_missing = |grant: &&Grant| {
            !self.mirrors.lock().keys().any(|own| own.group == grant.group && own.plural == grant.resource)
        };
        for grant in grants
            .iter()
            .filter(|grant| grant.group != "*" && grant.resource != "*")
            .filter(is_missing)
            .collect::<Vec<_>>()
        {
            // A failure is reported to whoever reads.
            let _ = self.mirror(&grant.group, "", &grant.resource).await;
        }
    }
}
