//! What is served, and how a request sees it.
//!
//! These types refer to each other by nature: a [`Catalog`] holds resources, a [`Resource`] has a [`Strategy`], and a
//! strategy's hooks get a [`RequestContext`], through whose catalog a plugin reads other resources.

mod absence;
mod admission;
mod backend;
mod cells;
mod context;
mod documents;
mod placeholder;
mod resource;
mod select;
mod served;
mod strategy;
mod target;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use absence::{Absence, Source};
pub use admission::Admission;
pub use backend::{Backend, Contents, Refresher};
pub use context::{Notes, RequestContext};
pub use documents::Document;
pub use resource::{Origin, Resource};
pub use select::{Anchor, Selector};
pub use served::Served;
pub use strategy::{Fields, Strategy, StrategyOptions, SubresourceResult, accept_conversion, set_api_version};
pub use target::{Attributes, Target};
pub use views::{View, batches};

use crate::RuntimeConfig;

/// How long a request waits for a plugin or a CRD that is still loading.
const LOADING_WAIT: std::time::Duration = std::time::Duration::from_secs(3);

pub trait CatalogSource: Send + Sync {
    /// What is served now. It is as recent as the cache.
    fn current(&self) -> Arc<Catalog>;

    /// The catalog that was built last, which may be a moment behind. It never waits for a rebuild.
    fn last_built(&self) -> Arc<Catalog>;

    /// Resolves when the catalog is next replaced.
    fn replaced(&self) -> tokio::sync::futures::Notified<'_>;
}

impl dyn CatalogSource {
    /// Resolves once `seen` is no longer the current catalog.
    pub async fn change_after(self: Arc<Self>, seen: Arc<Catalog>) {
        self.wait_until(|current| !std::ptr::eq(current, &*seen)).await
    }

    pub async fn wait_until(&self, is_enough: impl Fn(&Catalog) -> bool) {
        loop {
            let replaced = self.replaced();
            if is_enough(&self.current()) {
                return;
            }
            replaced.await;
        }
    }

    /// The current catalog, once `is_enough` accepts it or a short wait has passed.
    pub async fn wait_briefly(&self, is_enough: impl Fn(&Catalog) -> bool) -> Arc<Catalog> {
        let catalog = self.current();
        if is_enough(&catalog) {
            return catalog;
        }
        // After a timeout, the caller finds what is still missing in the catalog that it gets.
        let _ = tokio::time::timeout(LOADING_WAIT, self.wait_until(is_enough)).await;
        self.current()
    }
}

/// The catalog of one request, for work that would otherwise follow the latest.
pub struct FixedCatalog(Arc<Catalog>, tokio::sync::Notify);

impl FixedCatalog {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self(catalog, tokio::sync::Notify::new())
    }
}

impl CatalogSource for FixedCatalog {
    fn current(&self) -> Arc<Catalog> {
        self.0.clone()
    }

    fn last_built(&self) -> Arc<Catalog> {
        self.0.clone()
    }

    fn replaced(&self) -> tokio::sync::futures::Notified<'_> {
        self.1.notified()
    }
}

/// One immutable snapshot of what is served. Routing, discovery and OpenAPI all come from it.
#[derive(Default)]
pub struct Catalog {
    /// By group, then plural.
    resources: BTreeMap<String, BTreeMap<String, Arc<Resource>>>,
    /// The admission of the plugins that have any, in the order in which it runs.
    pub admission_plugins: Vec<Arc<dyn Admission>>,
    pub absences: Vec<Absence>,
    runtime_config: RuntimeConfig,
    documents: documents::Documents,
}

impl Catalog {
    /// Of two resources with the same group and plural, the first is served.
    pub fn new(
        resources: impl IntoIterator<Item = Arc<Resource>>,
        admission_plugins: Vec<Arc<dyn Admission>>,
        absences: Vec<Absence>,
        runtime_config: RuntimeConfig,
    ) -> Self {
        let mut catalog = Self { admission_plugins, absences, runtime_config, ..Self::default() };
        for resource in resources {
            let group = catalog.resources.entry(resource.definition.group.clone()).or_default();
            group.entry(resource.definition.names.plural.clone()).or_insert(resource);
        }
        catalog
    }

    pub fn resource(&self, group: &str, plural: &str) -> Option<&Arc<Resource>> {
        self.resources.get(group)?.get(plural)
    }

    /// What clients can reach at this path.
    pub fn served(&self, group: &str, version: &str, plural: &str) -> Option<Served> {
        self.resource(group, plural)?
            .version(version)
            .filter(|served| served.declared().served && self.runtime_config.allows(group, version))
    }

    pub fn by_kind(&self, api_version: &str, kind: &str) -> Option<Served> {
        let group = api::object::split_api_version(api_version).0;
        self.in_group(group).find(|resource| resource.definition.names.kind == kind)?.at(api_version)
    }

    pub fn preferred(&self, group: &str, plural: &str) -> Option<Served> {
        self.resource(group, plural).map(Resource::preferred)
    }

    pub fn resources(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.resources.values().flat_map(BTreeMap::values)
    }

    pub fn in_group<'a>(&'a self, group: &str) -> impl Iterator<Item = &'a Arc<Resource>> + use<'a> {
        self.resources.get(group).into_iter().flat_map(BTreeMap::values)
    }

    /// Whether to look for a group in a parent cluster. The parent's discovery lists this server's own groups too.
    pub fn is_foreign(&self, group: &str) -> bool {
        let is_absent = self.absences.iter().flat_map(|absence| &absence.resources).any(|(own, _)| own == group);
        !is_absent && self.in_group(group).next().is_none()
    }

    /// The resource that owns a collection of the cache.
    pub fn owner_of(&self, collection: &str) -> Option<&Arc<Resource>> {
        let (group, plural) = store::cache::Cache::resource_of(collection);
        self.resource(group, plural).filter(|resource| !resource.is_computed())
    }

    /// The resource of this name, if it is computed.
    pub fn computed(&self, group: &str, plural: &str) -> Option<&Arc<Resource>> {
        self.resource(group, plural).filter(|resource| resource.is_computed())
    }

    pub fn absence(&self, group: &str, plural: &str) -> Option<&Absence> {
        self.absences.iter().find(|absence| {
            absence.resources.iter().any(|(own_group, own_plural)| own_group == group && own_plural == plural)
        })
    }

    /// Whether every plugin and CRD is either served or has failed.
    pub fn is_settled(&self) -> bool {
        self.loading().next().is_none()
    }

    pub fn loading(&self) -> impl Iterator<Item = &Absence> {
        self.absences.iter().filter(|absence| absence.failure.is_none())
    }
}
