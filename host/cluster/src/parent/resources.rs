//! The parent's resources as plugins read them: found through discovery, and mirrored from their first use.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use super::API_SERVICE_GROUP;
use api::encoding::media::AGGREGATED_DISCOVERY;
use api::encoding::media::TABLE;
use api::manifest::Grant;
use api::object::api_version;
use api::plugin::account::{ServerAccount, service_account_name};
use api::plugin::adoption::{AUTOMANAGED_LABEL, HOLD_LABEL};
use api::request::{Action, User};
use api::status::split_qualified;
use api::{Json, Result, Status, Verb};
use async_trait::async_trait;
use client::{Client, Reflector, Selection, TtlCache, collection_path, parent_failure};
use config::Service;
use model::{Discovered, OtherServer, ParentAccount, ParentResources, ReadOnlyBackend, Resource, Served};
use parking_lot::Mutex;
use serde_json::Value;

const DISCOVERY_LIFE: Duration = Duration::from_secs(5);

pub struct MirroredResources {
    parent: Arc<Parent>,
    /// As the server, or as one plugin's account.
    pub(super) client: Client,
    /// By resource and namespace.
    mirrors: Mutex<HashMap<(Discovered, String), Mirror>>,
}

type Mirror = (Served, Arc<Reflector>);

/// What the server and its plugins' accounts share.
struct Parent {
    client: Client,
    /// The same credentials on other connections, so that a controller's traffic holds up no request.
    client_for_plugins: Client,
    /// The Service through which the parent reaches this server, if the server registers itself.
    service: Option<Service>,
    discovery: TtlCache<Arc<[Discovered]>>,
    crd_names: TtlCache<Arc<[String]>>,
}

impl Parent {
    fn namespace(&self) -> &str {
        self.service.as_ref().map_or(self.client.namespace(), |service| &service.namespace)
    }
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
            has_status: resource["subresources"].items().iter().any(|own| own["subresource"] == "status"),
        })
    })
}

impl MirroredResources {
    pub fn new(client: Client, client_for_plugins: Client, service: Option<Service>) -> Self {
        let parent = Parent {
            client: client.clone(),
            client_for_plugins,
            service,
            discovery: TtlCache::default(),
            crd_names: TtlCache::default(),
        };
        Self { parent: Arc::new(parent), client, mirrors: Mutex::default() }
    }

    fn follow(&self, found: &Discovered, namespace: &str) -> Result<Mirror> {
        let Discovered { group, version, plural, kind, namespaced, has_status } = found;
        let namespace = if *namespaced { namespace } else { "" };
        match self.mirrors.lock().entry((found.clone(), namespace.into())) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(free) => {
                let api_version = &api_version(group, version);
                let selection = Selection { api_version, kind, plural, namespace, ..Selection::default() };
                let reflector = Reflector::start(&self.client, selection, None);
                let backend = Arc::new(ReadOnlyBackend(reflector.collection.clone()));
                let resource = Resource::foreign([api_version, plural, kind], *namespaced, *has_status, backend)?;
                Ok(free.insert((resource.preferred(), reflector)).clone())
            }
        }
    }

    /// The working copies that an action's object would be in.
    pub(super) fn copies(&self, action: &Action) -> Vec<Served> {
        let mirrors = self.mirrors.lock();
        let holding = mirrors.iter().filter(|((own, namespace), (_, reflector))| {
            (&own.group, &own.plural) == (&action.group, &action.resource)
                && (namespace.is_empty() || *namespace == action.namespace)
                && !reflector.is_failing()
        });
        holding.map(|(_, (served, _))| served.clone()).collect()
    }
}

#[async_trait]
impl ParentResources for MirroredResources {
    async fn discover(&self) -> Result<Arc<[Discovered]>> {
        let ask = async {
            let mut found = Vec::new();
            for root in ["/api", "/apis"] {
                let document = self
                    .parent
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
        self.parent.discovery.get("", ask).await
    }

    async fn mirror_in(&self, namespace: &str, group: &str, version: &str, plural: &str) -> Result<Option<Served>> {
        let all = self.discover().await?;
        let found = all
            .iter()
            .find(|own| own.group == group && own.plural == plural && (version.is_empty() || own.version == version));
        let Some((served, mirror)) = found.map(|found| self.follow(found, namespace)).transpose()? else {
            return Ok(None);
        };
        mirror
            .current()
            .await
            .map(|()| Some(served))
            .map_err(|status| parent_failure(&format!("watch {plural}"), &status))
    }

    fn account(&self, plugin: &str) -> Option<ParentAccount> {
        let user = User::service_account(self.parent.namespace(), &service_account_name(plugin)).authenticated();
        let client = self.parent.client_for_plugins.impersonating(&user.name);
        let own = Arc::new(Self { parent: self.parent.clone(), client, mirrors: Mutex::default() });
        Some(ParentAccount { user: Arc::new(user), resources: own.clone(), server: own })
    }

    async fn server_account(&self) -> Result<Option<ServerAccount>> {
        let user = self.parent.client.review_self().await?["userInfo"]["username"].text().into();
        Ok(Some(ServerAccount { namespace: self.parent.namespace().into(), user }))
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

    async fn served_elsewhere(&self, group: &str) -> Result<Vec<OtherServer>> {
        let Some(ours) = &self.parent.service else { return Ok(Vec::new()) };
        let all = self.client.get(&collection_path(API_SERVICE_GROUP, "v1", "", "apiservices")).await?;
        let is_another_servers = |api_service: &&Value| {
            let service = &api_service["spec"]["service"];
            api_service["spec"]["group"] == group
                && (service["namespace"] != *ours.namespace || service["name"] != *ours.name)
        };
        let describe = |other: &Value| OtherServer {
            version: other["spec"]["version"].text().into(),
            is_for_crds: other.meta("labels")[AUTOMANAGED_LABEL] == "true",
        };
        Ok(all["items"].items().iter().filter(is_another_servers).map(describe).collect())
    }

    async fn crds_in(&self, group: &str) -> Result<Vec<(String, Vec<String>)>> {
        let path = collection_path("apiextensions.k8s.io", "v1", "", "customresourcedefinitions");
        // A table of names is small, and a cluster's CRDs are not.
        let list = async {
            let table = self.client.get_as(&format!("{path}?includeObject=None&resourceVersion=0"), TABLE).await?;
            Ok((table["rows"].items().iter().map(|row| row["cells"][0].text().into()).collect(), DISCOVERY_LIFE))
        };
        let mut crds = Vec::new();
        for name in self.parent.crd_names.get("", list).await?.iter().filter(|name| split_qualified(name).1 == group) {
            let crd = self.client.get(&format!("{path}/{}?resourceVersion=0", client::escape(name))).await?;
            let served = crd["spec"]["versions"].items().iter().filter(|version| version["served"].is_true());
            crds.push((name.clone(), served.map(|version| version["name"].text().into()).collect()));
        }
        Ok(crds)
    }

    async fn is_holding(&self, uid: &str) -> Result<bool> {
        let path = collection_path(api::manifest::WEBHOOK_GROUP, "v1", "", "validatingwebhookconfigurations");
        let holds = self.client.get(&format!("{path}?labelSelector={}", client::escape(HOLD_LABEL))).await?;
        Ok(holds["items"].items().iter().any(|hold| hold.uid() == uid))
    }

    async fn prefetch(&self, grants: &[Grant]) {
        let is_any_failing = self.mirrors.lock().values().any(|(_, mirror)| mirror.is_failing());
        let served = if is_any_failing { self.discover().await.ok() } else { None };
        self.mirrors.lock().retain(|(own, _), _| {
            grants.iter().any(|grant| grant.covers(&own.group, &own.plural))
                && served.as_ref().is_none_or(|served| served.contains(own))
        });
        let is_missing = |grant: &&Grant| {
            !self.mirrors.lock().keys().any(|(own, _)| own.group == grant.group && own.plural == grant.resource)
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
