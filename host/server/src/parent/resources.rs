//! The parent's resources as plugins read them: found through discovery, and mirrored from their first use.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use api::encoding::media::AGGREGATED_DISCOVERY;
use api::manifest::Grant;
use api::object::api_version;
use api::request::Action;
use api::{Json, Result, Status};
use parking_lot::Mutex;
use serde_json::Value;

use super::recent::Recent;
use super::{Mirror, delegation, unanswered};
use crate::catalog::{Resource, Served};
use crate::client::{Client, collection_path};

const DISCOVERY_LIFE: Duration = Duration::from_secs(5);
/// One version of a resource that can be listed and watched.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Discovered {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
}

pub struct Resources {
    client: Client,
    discovery: Recent<Arc<[Discovered]>>,
    mirrors: Mutex<HashMap<Discovered, (Served, Arc<Mirror>)>>,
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

impl Resources {
    pub(super) fn new(client: Client) -> Self {
        Self { client, discovery: Recent::default(), mirrors: Mutex::default() }
    }

    /// Each group's preferred version comes first.
    pub async fn discover(&self) -> Result<Arc<[Discovered]>> {
        let ask = async {
            let mut found = Vec::new();
            for root in ["/api", "/apis"] {
                let document = self
                    .client
                    .get_as(root, AGGREGATED_DISCOVERY)
                    .await
                    .map_err(|status| unanswered("read discovery", &status))?;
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

    /// None if the parent does not serve it. An empty version means the preferred one.
    pub async fn mirrored(&self, group: &str, version: &str, plural: &str) -> Result<Option<Served>> {
        let all = self.discover().await?;
        let found = all
            .iter()
            .find(|own| own.group == group && own.plural == plural && (version.is_empty() || own.version == version));
        let Some((served, mirror)) = found.map(|found| self.follow(found)).transpose()? else { return Ok(None) };
        mirror.current().await.map(|()| Some(served)).map_err(|status| unanswered(&format!("watch {plural}"), &status))
    }

    fn follow(&self, found: &Discovered) -> Result<(Served, Arc<Mirror>)> {
        let mut mirrors = self.mirrors.lock();
        if !mirrors.contains_key(found) {
            let Discovered { group, version, plural, kind, namespaced } = found;
            let mirror = Mirror::start(&self.client, collection_path(group, version, "", plural), "", None);
            let resource = Resource::foreign(
                [&api_version(group, version), plural, kind],
                *namespaced,
                mirror.collection.clone(),
            )?;
            mirrors.insert(found.clone(), (resource.preferred(), mirror));
        }
        Ok(mirrors[found].clone())
    }

    /// Starts on what the grants name outright, so that a first read need not wait, and drops what none covers
    /// or the parent no longer has.
    pub async fn prepare_for(&self, grants: &[Grant]) {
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
            let _ = self.mirrored(&grant.group, "", &grant.resource).await;
        }
    }

    /// Whether the server's own account may read what this grant covers.
    pub async fn can_serve(&self, grant: &Grant) -> Result<bool> {
        let action = |verb| Action::on(verb, &grant.group, &grant.resource, "", "");
        Ok(delegation::may_we(&self.client, &action("list")).await?
            && delegation::may_we(&self.client, &action("watch")).await?)
    }
}
