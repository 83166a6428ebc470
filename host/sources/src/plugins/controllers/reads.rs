//! Turns what each object's last reconcile read into watches. A change costs only the reads that it may concern.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use api::limits::RECONCILE_READS;
use controllers::WorkQueue;
use model::{Anchor, Selector, Served};
use parking_lot::Mutex;
use store::Revision;
use store::cache::{Collection, Delivery, Object, Scope, Watcher};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::{Key, split_key};
use crate::plugins::acting::Tally;
use crate::plugins::serving::ReadLog;

/// A selector that is longer than this is not kept, and any change in its namespace counts.
const LONGEST_READ: usize = 1024;

/// An object's first few reads are always watched exactly. Its others draw on a budget that the plugin's controllers
/// share. Once that is spent, any change to the resource counts.
const FREE_READS: usize = 16;
/// What the index takes for a read, besides its text.
const READ_BYTES: usize = 400;

type ServedId = (usize, u32);
/// A namespace, which is empty for all, and what an object in it must have.
type Bucket = (Box<str>, Anchor);

struct Read {
    /// None for a get, whose bucket says it all.
    selector: Option<Arc<Selector>>,
    /// The read saw every change up to this one.
    revision: Revision,
}

/// One version of a resource that has readers.
struct Followed {
    buckets: HashMap<Bucket, HashMap<Key, Vec<Read>>>,
    has_field_anchors: bool,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Index {
    followed: HashMap<ServedId, Followed>,
    by_reader: HashMap<Key, OwnReads>,
}

#[derive(Default)]
struct OwnReads {
    buckets: Vec<(ServedId, Bucket)>,
    /// What they have taken of the budget.
    charge: Option<OwnedSemaphorePermit>,
}

impl OwnReads {
    fn pay(&mut self, budget: &Arc<Semaphore>, bytes: usize) -> bool {
        let Ok(more) = budget.clone().try_acquire_many_owned(bytes as u32) else { return false };
        match &mut self.charge {
            Some(charge) => charge.merge(more),
            None => self.charge = Some(more),
        }
        true
    }
}

pub struct Reads {
    queue: Arc<WorkQueue<Key>>,
    /// In bytes.
    budget: Arc<Semaphore>,
    index: Mutex<Index>,
}

/// Follows every change from now on.
pub fn follow(collection: &Arc<Collection>, namespace: &str) -> Watcher {
    loop {
        let scope = Scope { namespace: namespace.into(), name: String::new() };
        // A copy of a parent's objects keeps no history, so this fails if a change has just come.
        if let Ok(watcher) = collection.follow(scope, collection.revision()) {
            return watcher;
        }
        std::thread::yield_now();
    }
}

impl Reads {
    pub fn new(queue: Arc<WorkQueue<Key>>, budget: Arc<Semaphore>) -> Arc<Self> {
        Arc::new(Self { queue, budget, index: Mutex::default() })
    }

    /// False if the reader has reached its limit.
    fn add(self: &Arc<Self>, reader: &Key, served: &Served, bucket: Bucket, selector: Option<&Selector>) -> bool {
        let Index { followed, by_reader } = &mut *self.index.lock();
        let own = by_reader.entry(reader.clone()).or_default();
        if own.buckets.len() >= RECONCILE_READS {
            return false;
        }
        let name = if let Anchor::Name(name) = &bucket.1 { name.len() } else { 0 };
        let bytes = READ_BYTES + 3 * (bucket.0.len() + name + selector.map_or(0, Selector::size));
        let (bucket, selector) = if own.buckets.len() < FREE_READS || own.pay(&self.budget, bytes) {
            (bucket, selector)
        } else {
            let is_at_home = *bucket.0 == *split_key(reader).0;
            ((if is_at_home { bucket.0 } else { "".into() }, Anchor::None), None)
        };
        let collection = &served.resource.collection;
        let followed = followed.entry(served.id()).or_insert_with(|| {
            let task = tokio::spawn(Self::pump(Arc::downgrade(self), served.clone(), follow(collection, "")));
            Followed { buckets: HashMap::new(), has_field_anchors: false, _task: AbortOnDropHandle::new(task) }
        });
        followed.has_field_anchors |= matches!(bucket.1, Anchor::Field(_));
        let reads = followed.buckets.entry(bucket.clone()).or_default().entry(reader.clone()).or_default();
        if reads.iter().all(|read| read.selector.is_some()) {
            reads.reserve_exact(usize::from(reads.is_empty()));
            reads.push(Read { selector: selector.cloned().map(Arc::new), revision: collection.revision() });
            own.buckets.push((served.id(), bucket));
        }
        true
    }

    pub fn forget(&self, reader: &str) {
        let Index { followed, by_reader } = &mut *self.index.lock();
        for (id, bucket) in by_reader.remove(reader).unwrap_or_default().buckets {
            let Some(Followed { buckets, .. }) = followed.get_mut(&id) else { continue };
            if buckets.get_mut(&bucket).is_some_and(|readers| readers.remove(reader).is_some() && readers.is_empty()) {
                buckets.remove(&bucket);
            }
            if buckets.is_empty() {
                followed.remove(&id);
            }
        }
    }

    async fn pump(this: Weak<Self>, served: Served, mut watcher: Watcher) {
        loop {
            watcher.woken().await;
            let Some(this) = this.upgrade() else { return };
            match watcher.take() {
                Delivery::Events(events) => {
                    for event in events {
                        for object in event.old.iter().chain(&event.new) {
                            this.wake_readers(&served, object, event.revision).await;
                        }
                    }
                }
                Delivery::Closed => {
                    watcher = follow(&served.resource.collection, "");
                    this.candidates(&served, None, Revision::MAX).into_iter().for_each(|(key, _)| this.wake(key));
                }
            }
        }
    }

    fn wake(&self, reader: Key) {
        self.queue.add(split_key(&reader).0, reader.clone());
    }

    async fn wake_readers(&self, served: &Served, object: &Arc<Object>, revision: Revision) {
        let with_fields = self.index.lock().followed.get(&served.id()).is_some_and(|own| own.has_field_anchors);
        let namespaces = ["", object.namespace()];
        let buckets = served.anchors(object, with_fields).await.map(|anchors| {
            anchors.into_iter().flat_map(|anchor| namespaces.map(|within| (within.into(), anchor.clone()))).collect()
        });
        for (reader, selector) in self.candidates(served, buckets, revision) {
            let is_concerned = match selector {
                Some(selector) => served.matches(&selector, object).await.unwrap_or(true),
                None => true,
            };
            if is_concerned {
                self.wake(reader);
            }
        }
        tokio::task::consume_budget().await;
    }

    /// The reads in these buckets, or in all, that came before `revision`.
    fn candidates(
        &self,
        served: &Served,
        buckets: Option<Vec<Bucket>>,
        revision: Revision,
    ) -> Vec<(Key, Option<Arc<Selector>>)> {
        let index = self.index.lock();
        let Some(followed) = index.followed.get(&served.id()) else { return Vec::new() };
        let readers: Vec<_> = match buckets {
            Some(buckets) => buckets.iter().filter_map(|bucket| followed.buckets.get(bucket)).collect(),
            None => followed.buckets.values().collect(),
        };
        let reads = readers.into_iter().flatten().flat_map(|(key, reads)| reads.iter().map(move |read| (key, read)));
        reads
            .filter(|(_, read)| read.revision < revision)
            .map(|(key, read)| (key.clone(), read.selector.clone()))
            .collect()
    }
}

/// The reads of one reconcile. Each is entered before it is made, so no change can come between unseen.
pub struct ReadsOf {
    pub reads: Arc<Reads>,
    pub reader: Key,
    pub tally: Arc<Mutex<Tally>>,
}

impl ReadsOf {
    fn add(&self, served: &Served, bucket: Bucket, selector: Option<&Selector>) {
        if !self.reads.add(&self.reader, served, bucket, selector) {
            let limit = format!("it made more than {RECONCILE_READS} different reads in one reconcile: list instead");
            self.tally.lock().exceeded = Some(limit);
        }
    }
}

impl ReadLog for ReadsOf {
    fn get(&self, served: &Served, namespace: &str, name: &str) {
        let namespace = if served.is_namespaced() { namespace } else { "" };
        // No object has a longer key, and the plugin must not fill the host's memory with them.
        if namespace.len() + name.len() <= LONGEST_READ {
            self.add(served, (namespace.into(), Anchor::Name(name.into())), None);
        }
    }

    fn list(&self, served: &Served, selector: &Selector) {
        let namespace = api::shorten(&selector.scope.namespace, LONGEST_READ).into();
        if selector.size() <= LONGEST_READ {
            self.add(served, (namespace, selector.anchor()), Some(selector));
        } else {
            self.add(served, (namespace, Anchor::None), None);
        }
    }

    fn unavailable(&self) {
        self.tally.lock().is_blind = true;
    }
}

/// For a controller with `watches`, which has said all that it wants to hear of.
pub struct Unwatched;

impl ReadLog for Unwatched {
    fn get(&self, _: &Served, _: &str, _: &str) {}
    fn list(&self, _: &Served, _: &Selector) {}
    fn unavailable(&self) {}
}
