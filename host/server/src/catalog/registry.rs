//! Builds the catalog from the built-in kinds, the active plugins and the established CRDs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use api::Json;
use api::manifest::HOST_GROUP;
use api::object::condition;
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use store::Revision;
use store::cache::{Cache, Collection, Object};
use tokio::sync::Notify;

use super::{Absence, Catalog, Resource, Switches};
use crate::builtins::crd;
use crate::state::Server;

/// How long a request waits for something that is still loading.
const PATIENCE: Duration = Duration::from_secs(3);

/// What one CRD came to, and the revision and the parts of it that were read for that.
struct Defined {
    revision: Revision,
    identity: String,
    resource: Option<Arc<Resource>>,
    is_undecided: bool,
    /// Why it cannot be read, if it cannot.
    failure: Option<String>,
}

pub struct Registry {
    current: ArcSwap<Catalog>,
    builtins: Vec<Arc<Resource>>,
    pub switches: Switches,
    pub crds: Arc<Collection>,
    pub plugins: Arc<Collection>,
    /// Also held throughout a rebuild.
    defined: Mutex<HashMap<Arc<str>, Defined>>,
    /// Kinds that a plugin's test cases use, and nothing serves.
    stand_ins: Mutex<Vec<Arc<Resource>>>,
    swapped: Notify,
}

impl Registry {
    pub fn new(cache: &Cache, builtins: Vec<Arc<Resource>>, switches: Switches) -> Self {
        let (crds, plugins) = (cache.resource(crd::GROUP, crd::PLURAL), cache.resource(HOST_GROUP, "plugins"));
        Self {
            current: ArcSwap::default(),
            builtins,
            switches,
            crds,
            plugins,
            defined: Mutex::default(),
            stand_ins: Mutex::default(),
            swapped: Notify::new(),
        }
    }

    pub fn add_stand_in(&self, server: &Arc<Server>, resource: Arc<Resource>) {
        self.stand_ins.lock().push(resource);
        self.rebuild(server, &mut self.defined.lock());
    }

    fn stamp(&self, server: &Server) -> [i64; 3] {
        [self.crds.changed_at(), self.plugins.changed_at(), server.plugins.generation()]
    }

    /// A catalog that is as recent as the cache.
    pub fn current(&self, server: &Arc<Server>) -> Arc<Catalog> {
        let fresh = || Some(self.current.load_full()).filter(|catalog| catalog.stamp == self.stamp(server));
        fresh().unwrap_or_else(|| {
            let mut defined = self.defined.lock();
            fresh().unwrap_or_else(|| self.rebuild(server, &mut defined))
        })
    }

    /// The current catalog, once `is_enough` accepts it or a short wait has passed.
    pub async fn awaiting(&self, server: &Arc<Server>, is_enough: impl Fn(&Catalog) -> bool) -> Arc<Catalog> {
        let catalog = self.current(server);
        if is_enough(&catalog) {
            return catalog;
        }
        // After a timeout, the caller finds what is still missing in the catalog that it gets.
        let _ = tokio::time::timeout(PATIENCE, self.until(server, is_enough)).await;
        self.current(server)
    }

    pub async fn until(&self, server: &Arc<Server>, is_enough: impl Fn(&Catalog) -> bool) {
        loop {
            let swapped = self.swapped.notified();
            if is_enough(&self.current(server)) {
                return;
            }
            swapped.await;
        }
    }

    /// Rebuilds as soon as anything changes, so that watchers and waiting requests need not poll.
    pub async fn keep_current(server: Arc<Server>) {
        let registry = &server.registry;
        loop {
            let [crds, plugins, generation] = server.catalog().stamp;
            tokio::select! {
                () = registry.crds.change_after(crds) => {}
                () = registry.plugins.change_after(plugins) => {}
                () = server.plugins.change_after(generation) => {}
            }
        }
    }

    fn rebuild(&self, server: &Arc<Server>, defined: &mut HashMap<Arc<str>, Defined>) -> Arc<Catalog> {
        let stamp = self.stamp(server);
        let (loaded, mut absences) = server.plugins.resolve(server, &self.plugins.snapshot());
        let crds = self.crds.snapshot();
        *defined = crds
            .all()
            .map(|object| (object.key.clone(), define(server, object, defined.remove(&object.key))))
            .collect();
        for (name, undecided) in defined.iter().filter(|(_, defined)| defined.is_undecided) {
            let resources =
                name.split_once('.').map(|(plural, group)| (group.to_owned(), plural.to_owned())).into_iter().collect();
            absences.push(Absence {
                owner: format!("CustomResourceDefinition {name:?}"),
                plugin: None,
                resources,
                rules: Vec::new(),
                failure: undecided.failure.clone(),
            });
        }
        let mut catalog = Catalog { stamp, absences, switches: self.switches.clone(), ..Catalog::default() };
        let custom = loaded
            .iter()
            .flat_map(|plugin| &plugin.resources)
            .chain(defined.values().flat_map(|defined| &defined.resource));
        for resource in self.builtins.iter().chain(custom).chain(&*self.stand_ins.lock()) {
            let group = catalog.resources.entry(resource.definition.group.clone()).or_default();
            group.entry(resource.definition.names.plural.clone()).or_insert_with(|| resource.clone());
        }
        catalog.policies = loaded.into_iter().filter(|plugin| !plugin.hooks.manifest.admission.is_empty()).collect();
        catalog.policies.sort_by_key(|plugin| plugin.spec.admission.order);
        let catalog = Arc::new(catalog);
        for old in self.current.swap(catalog.clone()).resources() {
            if !catalog
                .resource(&old.definition.group, &old.definition.names.plural)
                .is_some_and(|new| Arc::ptr_eq(old, new))
            {
                old.collection.nudge_watchers();
            }
        }
        self.swapped.notify_waiters();
        catalog
    }
}

fn define(server: &Server, object: &Object, known: Option<Defined>) -> Defined {
    let known = match known {
        Some(known) if known.revision == object.revision => return known,
        other => other,
    };
    let definition = object.value();
    let is_established = condition(&definition, "Established")["status"].text() == "True";
    let identity = format!(
        "{}/{}/{}/{is_established}",
        definition.uid(),
        definition.meta("generation"),
        definition["status"]["acceptedNames"]
    );
    let compile = || {
        let compiled = is_established.then(|| crd::resource(server, &definition))?;
        compiled
            .inspect_err(|problem| {
                tracing::error!(name = object.name(), problem, "cannot serve a CustomResourceDefinition")
            })
            .ok()
            .map(Arc::new)
    };
    let resource = known.filter(|known| known.identity == identity).map_or_else(compile, |known| known.resource);
    Defined {
        revision: object.revision,
        identity,
        resource,
        is_undecided: condition(&definition, "Established").is_null(),
        failure: object.parse().err(),
    }
}
