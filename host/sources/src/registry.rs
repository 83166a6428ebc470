//! Builds the catalog from the built-in kinds, the active plugins and the established CRDs.

use std::sync::Arc;

use arc_swap::ArcSwap;
use model::{Admission, Catalog, CatalogSource, Resource, RuntimeConfig, Storage};
use parking_lot::Mutex;
use store::Revision;
use store::cache::Collection;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use crate::builtins::Kind;
use crate::crds::{self, CompiledCrds};
use crate::plugins::Loader;

/// The state that a catalog was built from.
#[derive(Clone, Copy, PartialEq)]
struct Inputs {
    crds: Revision,
    plugins: Revision,
    loader: i64,
}

pub struct Registry {
    storage: Arc<Storage>,
    loader: Arc<Loader>,
    crds: Arc<Collection>,
    builtins: Vec<Arc<Resource>>,
    runtime_config: RuntimeConfig,
    current: ArcSwap<(Option<Inputs>, Arc<Catalog>)>,
    /// Also held throughout a rebuild.
    compiled: Mutex<CompiledCrds>,
    placeholders: Mutex<Vec<Arc<Resource>>>,
    replaced: Notify,
}

impl Registry {
    pub fn new(
        storage: &Arc<Storage>,
        kinds: Vec<Kind>,
        loader: Arc<Loader>,
        runtime_config: RuntimeConfig,
    ) -> Result<Self, String> {
        Ok(Self {
            storage: storage.clone(),
            loader,
            crds: storage.cache.resource(crds::GROUP, crds::PLURAL),
            builtins: kinds
                .into_iter()
                .map(|kind| kind.into_resource(storage).map(Arc::new))
                .collect::<Result<_, _>>()?,
            runtime_config,
            current: ArcSwap::default(),
            compiled: Mutex::default(),
            placeholders: Mutex::default(),
            replaced: Notify::new(),
        })
    }

    /// Serves a kind that a plugin's test cases use, and that nothing else serves.
    pub fn add_placeholder(&self, resource: Arc<Resource>) {
        self.placeholders.lock().push(resource);
        self.rebuild(&mut self.compiled.lock());
    }

    /// Rebuilds as soon as anything changes, so that watchers and waiting requests need not poll.
    pub async fn keep_current(self: Arc<Self>) {
        loop {
            let seen = self.inputs();
            self.current();
            tokio::select! {
                () = self.crds.change_after(seen.crds) => {}
                () = self.loader.plugins.change_after(seen.plugins) => {}
                () = self.loader.change_after(seen.loader) => {}
            }
        }
    }

    fn inputs(&self) -> Inputs {
        Inputs {
            crds: self.crds.changed_at(),
            plugins: self.loader.plugins.changed_at(),
            loader: self.loader.generation(),
        }
    }

    fn if_fresh(&self) -> Option<Arc<Catalog>> {
        let (inputs, catalog) = &**self.current.load();
        (*inputs == Some(self.inputs())).then(|| catalog.clone())
    }

    fn rebuild(&self, compiled: &mut CompiledCrds) -> Arc<Catalog> {
        let inputs = self.inputs();
        let (mut plugins, mut absences) = self.loader.resolve();
        compiled.update(&self.storage, &self.crds.snapshot());
        // A CRD that a plugin has adopted, or is to hand back to, does not stand in while that plugin is away.
        let is_plugins = |resource: &Resource| {
            let name = (resource.definition.group.clone(), resource.definition.names.plural.clone());
            absences.iter().any(|absence| absence.resources.contains(&name))
        };
        let of_crds: Vec<_> = compiled.resources().filter(|own| absences.is_empty() || !is_plugins(own)).collect();
        absences.extend(compiled.absences());
        let mut resources = self.builtins.clone();
        resources.extend(plugins.iter().flat_map(|plugin| &plugin.resources).chain(of_crds).cloned());
        resources.extend(self.placeholders.lock().iter().cloned());
        plugins.sort_by_key(|plugin| plugin.spec.admission.order);
        let admission_plugins = plugins
            .iter()
            .filter(|plugin| plugin.admission.is_enforced)
            .map(|plugin| plugin.admission.clone() as Arc<dyn Admission>)
            .collect();
        let catalog = Arc::new(Catalog::new(resources, admission_plugins, absences, self.runtime_config.clone()));
        let previous = self.current.swap(Arc::new((Some(inputs), catalog.clone())));
        // A watch on a resource that has changed or gone must look at whether it can go on.
        for old in previous.1.resources() {
            if !catalog
                .resource(&old.definition.group, &old.definition.names.plural)
                .is_some_and(|new| Arc::ptr_eq(old, new))
            {
                old.collection.wake_watchers();
            }
        }
        self.replaced.notify_waiters();
        catalog
    }
}

impl CatalogSource for Registry {
    fn current(&self) -> Arc<Catalog> {
        self.if_fresh().unwrap_or_else(|| {
            // A large schema takes long to compile.
            fairness::blocking(|| {
                let mut compiled = self.compiled.lock();
                self.if_fresh().unwrap_or_else(|| self.rebuild(&mut compiled))
            })
        })
    }

    fn last_built(&self) -> Arc<Catalog> {
        self.current.load().1.clone()
    }

    fn replaced(&self) -> Notified<'_> {
        self.replaced.notified()
    }
}
