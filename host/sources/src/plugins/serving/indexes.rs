//! A plugin's own indexes. Each is brought up to date when it is asked, so it costs nothing until then.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use api::selector::{FieldSelector, FieldTerm};
use api::{Result, Status};
use model::{Fields, HookFailure, HookResult, Resource, Served, Strategy, View, batches};
use parking_lot::Mutex;
use store::Revision;
use store::cache::{Collection, Object, Snapshot, object_key};

use super::Hooks;

/// What an object's entries may take, with this much for each besides its text.
const OBJECT_BYTES: usize = 64 << 10;
const ENTRY_BYTES: usize = 64;

type Key = Arc<str>;
type ServedId = (usize, u32);
type Shared = Arc<tokio::sync::Mutex<Index>>;

/// One for each version of a resource that has been asked about.
#[derive(Default)]
pub(super) struct Indexes(Mutex<HashMap<ServedId, (Weak<Resource>, Shared)>>);

#[derive(Default)]
struct Index {
    /// None until it has first looked.
    revision: Option<Revision>,
    postings: HashMap<(String, String), BTreeSet<Key>>,
    entered: HashMap<Key, (Revision, Fields)>,
    /// Objects that have changed since the plugin last saw them.
    unknown: BTreeMap<Key, Arc<Object>>,
}

impl Index {
    fn remove(&mut self, key: &str) {
        self.unknown.remove(key);
        for field in self.entered.remove(key).into_iter().flat_map(|(_, fields)| fields) {
            if self.postings.get_mut(&field).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.postings.remove(&field);
            }
        }
    }

    fn enter(&mut self, object: &Object, fields: Fields) {
        self.unknown.remove(&object.key);
        fields.iter().for_each(|field| _ = self.postings.entry(field.clone()).or_default().insert(object.key.clone()));
        self.entered.insert(object.key.clone(), (object.revision, fields));
    }

    fn catch_up(&mut self, collection: &Collection) -> Snapshot {
        let snapshot = collection.snapshot();
        let changed: Vec<Key> = match self.revision.map(|seen| (seen, collection.events_since(seen))) {
            Some((seen, _)) if collection.changed_at() <= seen => Vec::new(),
            Some((_, Ok(events))) => events.iter().map(|event| event.key.clone()).collect(),
            // A copy of a parent's objects keeps no history.
            _ => {
                let is_entered = |own: &Object| self.entered.get(&own.key).is_some_and(|known| known.0 == own.revision);
                let gone = self.entered.keys().chain(self.unknown.keys()).filter(|key| snapshot.get(key).is_none());
                snapshot.all().filter(|own| !is_entered(own)).map(|own| &own.key).chain(gone).cloned().collect()
            }
        };
        for key in changed {
            self.remove(&key);
            self.unknown.extend(snapshot.get(&key).map(|object| (key, object.clone())));
        }
        self.revision = Some(snapshot.revision);
        snapshot
    }
}

impl Hooks {
    /// Takes from `fields` the equalities that the plugin's indexes answer.
    pub(super) fn take_indexed(&self, served: &Served, fields: &mut FieldSelector) -> Vec<FieldTerm> {
        let is_indexed = |term: &mut FieldTerm| {
            term.equal
                && self.manifest.indexes.iter().any(|index| {
                    let of = &index.of;
                    index.name == term.field
                        && [&of.group, &of.version, &of.resource]
                            == [served.group(), &served.declared().name, served.plural()]
                })
        };
        fields.0.extract_if(.., is_indexed).collect()
    }

    fn index(&self, served: &Served) -> Shared {
        let mut all = self.indexes.0.lock();
        all.retain(|_, (resource, _)| resource.strong_count() > 0);
        all.entry(served.id()).or_insert_with(|| (Arc::downgrade(&served.resource), Shared::default())).1.clone()
    }

    /// Each object's values, or why it has none.
    async fn index_values(&self, served: &Served, batch: &[Arc<Object>]) -> Vec<HookResult<Fields>> {
        let read = |view: HookResult<Arc<View>>| view?.parse().map_err(|status| HookFailure::Broken(status.message));
        let values: Vec<_> = served.try_views(batch).await.into_iter().map(read).collect();
        let mut computed = self.fields(&values.iter().flatten().cloned().collect::<Vec<_>>()).await.into_iter();
        let check = |fields: Fields| {
            let bytes: usize = fields.iter().map(|(name, value)| ENTRY_BYTES + name.len() + value.len()).sum();
            let excess = || HookFailure::Broken(format!("its values exceed the limit of {} KiB", OBJECT_BYTES >> 10));
            if bytes > OBJECT_BYTES { Err(excess()) } else { Ok(fields) }
        };
        values
            .into_iter()
            .map(|value| value.and_then(|_| check(computed.next().transpose()?.unwrap_or_default())))
            .collect()
    }

    /// The objects in `namespace`, or if that is empty in all, that have every term's value, in the order of their keys.
    /// One that cannot be indexed is left out for a controller, which must not stop for all because of it. A rule must
    /// not take it for no match.
    pub(super) async fn look_up(
        &self,
        served: &Served,
        namespace: &str,
        terms: &[FieldTerm],
        is_controller: bool,
    ) -> Result<Vec<Arc<Object>>> {
        let mut index = self.index(served).lock_owned().await;
        let snapshot = index.catch_up(&served.resource.collection);
        let prefix: Key = object_key(namespace, "").into();
        let in_scope = index.unknown.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&*prefix));
        let unknown: Vec<_> = in_scope.map(|(_, object)| object.clone()).collect();
        for batch in batches(&unknown) {
            for (object, fields) in batch.iter().zip(self.index_values(served, batch).await) {
                let problem = |failure| format!("{} cannot be indexed: {failure}", served.subject(&object.key));
                match fields {
                    Ok(fields) => index.enter(object, fields),
                    Err(failure) if is_controller && failure.is_broken() => self.plugin.warn(&problem(failure)),
                    Err(failure) => return Err(Status::internal(problem(failure))),
                }
            }
        }
        let postings = terms.iter().map(|term| index.postings.get(&(term.field.clone(), term.value.clone())));
        let mut postings: Vec<_> = postings.collect::<Option<_>>().unwrap_or_default();
        postings.sort_by_key(|keys| keys.len());
        let fewest = postings.first().into_iter().flat_map(|keys| keys.range(prefix.clone()..));
        let found = fewest.take_while(|key| key.starts_with(&*prefix));
        let found = found.filter(|key| postings.iter().all(|keys| keys.contains(*key)));
        Ok(found.filter_map(|key| snapshot.get(key).cloned()).collect())
    }
}
