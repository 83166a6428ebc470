//! Follows the resource that a controller is for and those that it owns or watches, in each namespace that it may read.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use api::manifest::{ControllerDefinition, ResourceReference};
use api::plugin::outcome::{CONTROLLER_LABEL, PLUGIN_LABEL};
use controllers::WorkQueue;
use model::{Catalog, Served};
use parking_lot::{Mutex, RwLock};
use runtime::{ReadError, ResourceName};
use serde::Deserialize;
use store::cache::{Delivery, Object, Watcher, object_key};

use super::changes::Changes;
use super::memory::{Memory, fingerprint};
use super::{Key, reads, split_key};
use crate::plugins::acting::Actor;

/// A parent cluster does not say when it comes to serve a resource, or to allow a read.
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Subject,
    /// By its place in `owns`.
    Owned(usize),
    /// By its place in `watches`.
    Watched(usize),
}

/// One resource, in one namespace or in all.
pub struct Feed {
    role: Role,
    namespace: String,
}

/// A feed that has just been loaded, or has failed to be, and the catalog in which.
pub type Loaded = (Arc<Catalog>, Option<(Served, Watcher)>);

/// By namespace: the resource, or why it cannot be had.
type Sources = HashMap<String, Result<Served, String>>;

pub struct Feeds {
    actor: Arc<Actor>,
    definition: Arc<ControllerDefinition>,
    queue: Arc<WorkQueue<Key>>,
    memory: Arc<Memory>,
    sources: RwLock<HashMap<Role, Sources>>,
    pub changes: Changes,
    /// A fingerprint of the owner's uid, and the resource and key of a child that carries this controller's labels.
    children: Mutex<BTreeSet<(u64, Role, Key)>>,
}

#[derive(Deserialize)]
struct Outline {
    metadata: Owners,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owners {
    owner_references: Vec<OwnerReference>,
}

#[derive(Deserialize)]
pub struct OwnerReference {
    pub kind: String,
    pub name: String,
    pub uid: String,
    controller: Option<bool>,
}

/// The owner that manages an object.
pub fn controller_of(object: &Object) -> Option<OwnerReference> {
    let outline: Outline = object.has_owners.then(|| serde_json::from_slice(&object.json).ok())??;
    outline.metadata.owner_references.into_iter().find(|owner| owner.controller == Some(true))
}

fn message(error: ReadError) -> String {
    let (ReadError::NotServed(text)
    | ReadError::Forbidden(text)
    | ReadError::Invalid(text)
    | ReadError::Unavailable(text)) = error;
    text
}

impl Feeds {
    pub fn new(
        actor: Arc<Actor>,
        definition: Arc<ControllerDefinition>,
        queue: Arc<WorkQueue<Key>>,
        memory: Arc<Memory>,
    ) -> Self {
        let (sources, changes, children) = Default::default();
        Self { actor, definition, queue, memory, sources, changes, children }
    }

    fn reference(&self, role: Role) -> &ResourceReference {
        match role {
            Role::Subject => &self.definition.subject,
            Role::Owned(index) => &self.definition.owns[index],
            Role::Watched(index) => &self.definition.watched()[index],
        }
    }

    pub fn owned(&self) -> impl Iterator<Item = (Role, &ResourceReference)> {
        self.definition.owns.iter().enumerate().map(|(index, reference)| (Role::Owned(index), reference))
    }

    /// Every role but the subject's.
    pub fn others(&self) -> impl Iterator<Item = Role> {
        self.owned().map(|(role, _)| role).chain((0..self.definition.watched().len()).map(Role::Watched))
    }

    /// The subject's come first.
    pub fn all(&self) -> Vec<Feed> {
        let of = |role| {
            let ResourceReference { group, resource, .. } = self.reference(role);
            let mut namespaces = self.actor.hooks.grants.readable_namespaces(group, resource);
            // With no grant at all, one feed is there to say so.
            namespaces.extend(namespaces.is_empty().then(String::new));
            namespaces.into_iter().map(move |namespace| Feed { role, namespace })
        };
        std::iter::once(Role::Subject).chain(self.others()).flat_map(of).collect()
    }

    /// The resource, as it is followed in a namespace.
    pub fn source(&self, role: Role, namespace: &str) -> Result<Served, String> {
        let sources = self.sources.read();
        let found = sources.get(&role).and_then(|own| own.get("").or(own.get(namespace)));
        found
            .cloned()
            .unwrap_or_else(|| Err(format!("no grant covers {} in the namespace {namespace}", self.reference(role))))
    }

    /// The resource in any namespace, for its kind and its scope.
    pub fn any_source(&self, role: Role) -> Result<Served, String> {
        let found = self.sources.read().get(&role).and_then(|own| own.values().find_map(|served| served.clone().ok()));
        found.ok_or_else(|| self.obstacle(role).unwrap_or_default())
    }

    /// Why a resource is not followed everywhere that it should be.
    pub fn obstacle(&self, role: Role) -> Option<String> {
        self.sources.read().get(&role)?.values().filter_map(|served| served.as_ref().err()).min().cloned()
    }

    pub fn children_of(&self, uid: &str) -> Vec<(Role, Key)> {
        let owner = fingerprint(uid);
        let children = self.children.lock();
        let own = children.range((owner, Role::Subject, "".into())..).take_while(|entry| entry.0 == owner);
        own.map(|(_, role, key)| (*role, key.clone())).collect()
    }

    pub fn is_marked(&self, object: &Object) -> bool {
        object.label(PLUGIN_LABEL) == Some(&self.actor.hooks.name)
            && object.label(CONTROLLER_LABEL) == Some(&self.definition.name)
    }

    /// The objects that exist, and those that have gone since they were last reconciled.
    pub fn subjects(&self) -> BTreeSet<Key> {
        let mut keys: BTreeSet<Key> = self.memory.keys().into_iter().collect();
        for (namespace, served) in self.sources.read().get(&Role::Subject).into_iter().flatten() {
            let snapshot = served.as_ref().map(|served| served.resource.collection.snapshot());
            keys.extend(snapshot.iter().flat_map(|all| all.range(namespace, "")).map(|object| object.key.clone()));
        }
        keys
    }

    pub fn subject_count(&self) -> usize {
        let sources = self.sources.read();
        let served = sources.get(&Role::Subject).into_iter().flat_map(Sources::values).flatten();
        served.map(|served| served.resource.collection.snapshot().len()).sum()
    }

    /// The resource that a key is reconciled in. With `watches`, a key need not be an object's.
    pub fn subject(&self, key: &str) -> Result<Served, String> {
        let own = self.source(Role::Subject, split_key(key).0);
        if self.definition.watches.is_some() { own.or_else(|_| self.any_source(Role::Subject)) } else { own }
    }

    pub fn wake_all(&self) {
        if self.definition.watches.is_some() {
            return self.changes.resync();
        }
        self.subjects().into_iter().for_each(|key| self.wake(key));
    }

    fn wake(&self, key: Key) {
        self.queue.add(split_key(&key).0, key.clone());
    }

    async fn resolve(&self, feed: &Feed) -> (Arc<Catalog>, Result<Served, String>) {
        let ResourceReference { group, version, resource } = self.reference(feed.role).clone();
        let reader = self.actor.reader(None);
        let served = reader.resolve(&ResourceName { group, version, plural: resource }, &feed.namespace).await;
        (reader.catalog, served.map_err(message))
    }

    /// Finds the resource and begins to follow it, or notes why that cannot be done.
    pub async fn load(&self, feed: &Feed) -> Loaded {
        let (catalog, served) = self.resolve(feed).await;
        self.sources.write().entry(feed.role).or_default().insert(feed.namespace.clone(), served.clone());
        let Ok(served) = served else { return (catalog, None) };
        let watcher = reads::follow(&served.resource.collection, &feed.namespace);
        if let Role::Watched(watch) = feed.role {
            self.changes.relist(watch, &feed.namespace, &served.resource.collection.snapshot());
        } else if feed.role != Role::Subject {
            let snapshot = served.resource.collection.snapshot();
            let entry =
                |child: &Arc<Object>| Some((fingerprint(&self.owner_of(child)?.uid), feed.role, child.key.clone()));
            let found: Vec<_> = snapshot.range(&feed.namespace, "").filter_map(entry).collect();
            let is_within = |key: &str| feed.namespace.is_empty() || split_key(key).0 == feed.namespace;
            let mut children = self.children.lock();
            children.retain(|(_, role, key)| *role != feed.role || !is_within(key));
            children.extend(found);
        }
        (catalog, Some((served, watcher)))
    }

    /// Keeps a feed going for ever. `loaded` hears of each later attempt to load it.
    pub async fn follow(&self, feed: Feed, mut state: Loaded, loaded: impl Fn()) {
        let mut delay = FIRST_RETRY;
        loop {
            match state {
                (catalog, Some((served, watcher))) => {
                    delay = FIRST_RETRY;
                    tokio::select! {
                        () = self.pump(feed.role, watcher) => {}
                        () = self.replacement(&feed, &served, catalog) => {}
                    }
                }
                (catalog, None) => {
                    let pause = if self.actor.account.has_parent() { delay } else { Duration::MAX };
                    let _ = tokio::time::timeout(pause, self.actor.catalogs.clone().change_after(catalog)).await;
                    delay = LONGEST_RETRY.min(2 * delay);
                }
            }
            state = self.load(&feed).await;
            if state.1.is_some() {
                self.wake_all();
            }
            loaded();
        }
    }

    /// Resolves once the resource is served differently, or not at all.
    async fn replacement(&self, feed: &Feed, served: &Served, mut catalog: Arc<Catalog>) {
        loop {
            self.actor.catalogs.clone().change_after(catalog).await;
            match self.resolve(feed).await {
                (latest, Ok(now)) if now.id() == served.id() => catalog = latest,
                _ => return,
            }
        }
    }

    /// Returns once changes have been missed.
    async fn pump(&self, role: Role, watcher: Watcher) {
        while let Delivery::Events(events) = watcher.take() {
            for event in events {
                match role {
                    Role::Subject if self.definition.watches.is_some() => {}
                    Role::Subject => self.wake(event.key.clone()),
                    Role::Owned(_) => self.note_child(role, &event.key, [&event.old, &event.new].map(Option::as_deref)),
                    Role::Watched(watch) => self.changes.note(watch, &event),
                }
            }
            watcher.woken().await;
        }
    }

    fn owner_of(&self, child: &Object) -> Option<OwnerReference> {
        self.is_marked(child).then(|| controller_of(child))?
    }

    fn note_child(&self, role: Role, key: &Key, revisions: [Option<&Object>; 2]) {
        let [old, new] = revisions.map(|child| self.owner_of(child?));
        let [before, after] = [&old, &new].map(|owner| Some((fingerprint(&owner.as_ref()?.uid), role, key.clone())));
        if before != after {
            let mut children = self.children.lock();
            before.iter().for_each(|entry| _ = children.remove(entry));
            children.extend(after);
        }
        let namespace = split_key(key).0;
        let Ok(subjects) = self.source(Role::Subject, namespace) else { return };
        for owner in old.into_iter().chain(new) {
            let owner = object_key(if subjects.is_namespaced() { namespace } else { "" }, &owner.name);
            subjects.resource.collection.get(&owner).into_iter().for_each(|stored| self.wake(stored.key.clone()));
        }
    }
}
