//! Runs controllers for a test case: on demand, and until they have settled.

use std::collections::{BTreeMap, BTreeSet};

use api::manifest::{ControllerDefinition, Manifest};
use api::{Json, Result, Status};
use model::{Resource, StoreBackend, Target};
use serde_json::Value;
use sources::plugins::{Rehearsal, Verdict};

use super::TestServer;

/// Controllers that still write after this many reconciles of each object would never stop.
const ROUNDS: usize = 30;

/// The kinds of Kubernetes that controllers often use, and that this server does not serve. Those that end in `!` are
/// cluster-scoped.
const CLUSTERS_KINDS: [(&str, &[&str]); 7] = [
    (
        "v1",
        &[
            "Pod",
            "Service",
            "Endpoints",
            "PersistentVolumeClaim",
            "ResourceQuota",
            "LimitRange",
            "Node!",
            "PersistentVolume!",
        ],
    ),
    ("apps/v1", &["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]),
    ("batch/v1", &["Job", "CronJob"]),
    ("networking.k8s.io/v1", &["Ingress", "NetworkPolicy", "IngressClass!"]),
    ("policy/v1", &["PodDisruptionBudget"]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"]),
    ("storage.k8s.io/v1", &["StorageClass!"]),
];

/// The controllers of every installed plugin, with what they remember.
pub struct Controllers(Vec<Rehearsal>);

/// How each object's last reconcile ended, by its collection's name and its key.
pub type Verdicts = BTreeMap<(String, String), Verdict>;

impl TestServer {
    /// Each controller, with its plugin's name.
    fn definitions(&self) -> Vec<(String, ControllerDefinition)> {
        let plugins = self.resources.loader.all_running().into_iter();
        let of = |name: &String, manifest: &Manifest| {
            manifest.controllers.iter().map(|own| (name.clone(), own.clone())).collect::<Vec<_>>()
        };
        plugins.flat_map(|plugin| of(&plugin.hooks.name, &plugin.hooks.manifest)).collect()
    }

    /// Whether a controller is for this resource, or owns it.
    pub(super) fn is_controlled(&self, group: &str, plural: &str) -> bool {
        self.definitions().iter().any(|(_, controller)| {
            controller.owns.iter().chain([&controller.subject]).any(|own| own.group == group && own.resource == plural)
        })
    }

    /// Serves the cluster's kinds that a plugin with an account asks for. They are stored, and nothing acts on them.
    pub(super) fn add_clusters_kinds(&self, manifest: &Manifest) -> Result<()> {
        let catalog = self.resources.pipeline.catalog();
        for (api_version, marked) in
            CLUSTERS_KINDS.iter().flat_map(|(own, kinds)| kinds.iter().map(move |kind| (own, kind)))
        {
            let (group, kind) = (api::object::split_api_version(api_version).0, marked.trim_end_matches('!'));
            let plural = &super::guess_plural(kind);
            let is_asked_for = manifest.grants.iter().any(|grant| grant.covers(group, plural));
            if is_asked_for && manifest.makes_calls() && catalog.resource(group, plural).is_none() {
                let backend = StoreBackend::new(&self.resources.storage, group, plural);
                let resource = Resource::foreign([api_version, plural, kind], kind == *marked, true, backend)?;
                self.resources.registry.add_placeholder(resource);
            }
        }
        Ok(())
    }

    pub fn has_controllers(&self) -> bool {
        !self.definitions().is_empty()
    }

    pub fn controllers(&self) -> Controllers {
        let plugins = self.resources.loader.all_running();
        Controllers(plugins.iter().map(|plugin| Rehearsal::live(plugin, self.resources.registry.clone())).collect())
    }

    /// The plugin and the name of each controller that is for this object's resource, with what it owns.
    pub fn controllers_for(&self, target: &Target) -> Vec<(String, ControllerDefinition)> {
        let mut all = self.definitions();
        all.retain(|(_, own)| {
            own.subject.group == target.served.group() && own.subject.resource == target.served.plural()
        });
        all
    }

    /// Reconciles every object, again and again, until that writes nothing.
    pub async fn settle(&mut self, controllers: &Controllers) -> Result<Verdicts> {
        let cache = self.resources.storage.cache.clone();
        let mut before = 0;
        for _ in 0..ROUNDS {
            before = cache.revision();
            let mut verdicts = Verdicts::new();
            for plugin in &controllers.0 {
                verdicts.append(&mut plugin.round().await);
            }
            self.note_writes_since(before);
            if cache.revision() == before {
                return Ok(verdicts);
            }
        }
        let last = self.writes_since(before).join("\n");
        Err(Status::new(
            508,
            format!("the controllers do not settle. After {ROUNDS} rounds, they still change:\n{last}"),
        ))
    }

    fn writes_since(&self, revision: store::Revision) -> Vec<String> {
        let mut lines = Vec::new();
        for collection in self.resources.storage.cache.collections().iter().filter(|own| &*own.name != "core/events") {
            for event in collection.events_since(revision).unwrap_or_default() {
                let [old, new] =
                    [&event.old, &event.new].map(|own| own.as_ref().map(|own| own.value()).unwrap_or_default());
                let mut fields = api::object::differences(&old, &new);
                fields.retain(|path| !["metadata.managedFields", "metadata.resourceVersion"].contains(&path.as_str()));
                lines.push(format!("{} {}: {}", collection.name, event.key, fields.join(", ")));
            }
        }
        lines
    }

    /// The resources that controllers are for, or own, and that neither the server nor any case has had.
    pub fn unserved(&self) -> BTreeSet<String> {
        let catalog = self.resources.pipeline.catalog();
        let named = self
            .definitions()
            .into_iter()
            .flat_map(|(_, own)| own.owns.into_iter().chain(own.watches.into_iter().flatten()).chain([own.subject]));
        named.filter(|own| catalog.resource(&own.group, &own.resource).is_none()).map(|own| own.to_string()).collect()
    }

    /// Stores an object as a child that the owner's controller made earlier.
    pub async fn store_child(&mut self, owner: &Target, child: &Value) -> Result<()> {
        let mut child = child.clone();
        child.at("metadata").set_default("namespace", owner.namespace.as_str());
        let served = self.locate(&child)?.served;
        let controllers = self.controllers_for(owner);
        let owning = controllers.iter().find(|(_, controller)| {
            controller.owns.iter().any(|owned| owned.group == served.group() && owned.resource == served.plural())
        });
        let not_owned =
            || Status::bad_request(format!("no controller for {} owns {}", owner.served.plural(), served.plural()));
        let (plugin, controller) = owning.ok_or_else(not_owned)?;
        let stored =
            owner.stored().ok_or_else(|| Status::bad_request("its owner must be among the existing objects"))?;
        api::plugin::outcome::mark_child(&mut child, &stored.value(), plugin, &controller.name);
        self.store(&child).await
    }

    /// The stored objects that `is_wanted` accepts, of every resource.
    pub async fn find_all(&self, is_wanted: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
        let mut found = Vec::new();
        for resource in self.resources.pipeline.catalog().resources().filter(|own| own.is_stored() && !own.is_alias()) {
            for stored in resource.collection.snapshot().all().filter(|stored| is_wanted(&stored.value())) {
                found.push(resource.preferred().read(stored).await?);
            }
        }
        Ok(found)
    }

    pub async fn forget_events(&self) -> Result<()> {
        self.resources.storage.purge(&self.resources.storage.cache.resource("", "events"), "").await
    }
}
