//! What is served: one immutable snapshot, from which routing, discovery and OpenAPI all derive.

mod documents;
mod registry;
mod resource;
mod select;
mod switches;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use api::Status;
use api::manifest::AdmissionRule;

pub use documents::Document;
pub use registry::Registry;
pub use resource::{Origin, Resource, Served};
pub use select::Filter;
pub use switches::Switches;
pub use views::{View, batches, encode_object};

use crate::plugins::Loaded;

/// A plugin or CRD that should be served here and is not. Requests that need it must not get a false answer.
pub struct Absence {
    pub owner: String,
    /// The owner's name, if it is a plugin.
    pub plugin: Option<String>,
    /// Groups and plurals.
    pub resources: Vec<(String, String)>,
    /// The writes that may not go ahead without it.
    pub rules: Vec<AdmissionRule>,
    /// None while it is still on its way.
    pub failure: Option<String>,
}

impl Absence {
    pub fn status(&self) -> Status {
        match &self.failure {
            None => Status::try_later(format!("{} is still loading", self.owner)),
            Some(failure) => Status::new(503, format!("{} is not running: {failure}", self.owner)),
        }
    }
}

#[derive(Default)]
pub struct Catalog {
    /// The state of the plugins and CRDs that this was built from.
    stamp: [i64; 3],
    /// By group, then plural.
    resources: BTreeMap<String, BTreeMap<String, Arc<Resource>>>,
    /// The plugins with admission rules, in the order in which they run.
    pub policies: Vec<Arc<Loaded>>,
    pub absences: Vec<Absence>,
    switches: Switches,
    documents: documents::Documents,
}

impl Catalog {
    pub fn resource(&self, group: &str, plural: &str) -> Option<&Arc<Resource>> {
        self.resources.get(group)?.get(plural)
    }

    /// What clients can reach at this path.
    pub fn served(&self, group: &str, version: &str, plural: &str) -> Option<Served> {
        self.resource(group, plural)?
            .version(version)
            .filter(|served| served.declared().served && self.switches.allows(group, version))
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

    /// The resource that owns a collection of the cache.
    pub fn owner_of(&self, collection: &str) -> Option<&Arc<Resource>> {
        let (group, plural) = collection.split_once('/')?;
        self.resource(if group == "core" { "" } else { group }, plural)
    }

    pub fn absence(&self, group: &str, plural: &str) -> Option<&Absence> {
        self.absences.iter().find(|absence| {
            absence.resources.iter().any(|(own_group, own_plural)| own_group == group && own_plural == plural)
        })
    }

    pub fn loading(&self) -> impl Iterator<Item = &Absence> {
        self.absences.iter().filter(|absence| absence.failure.is_none())
    }
}
