//! Hands events to watchers. A write touches only the watchers of its namespace and name, and never waits for one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use api::limits::MIB;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Collection, Event};

/// A watcher that falls this far behind is closed.
const BACKLOG_BYTES: usize = 64 * MIB;

/// The objects that a watcher cares about. An empty part stands for all.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scope {
    pub namespace: String,
    pub name: String,
}

fn split(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or(("", key))
}

impl Scope {
    pub(super) fn holds(&self, key: &str) -> bool {
        let (namespace, name) = split(key);
        (self.namespace.is_empty() || self.namespace == namespace) && (self.name.is_empty() || self.name == name)
    }
}

pub enum Delivery {
    /// In order. There are none after a bare wake-up.
    Events(Vec<Arc<Event>>),
    /// The watcher has missed events, and must start again.
    Closed,
}

#[derive(Default)]
struct Queue {
    events: Vec<Arc<Event>>,
    bytes: usize,
    /// How many watchers the newest event went to.
    crowd: usize,
    is_closed: bool,
}

#[derive(Default)]
struct Inbox {
    queue: Mutex<Queue>,
    wake: Notify,
    is_client: bool,
}

impl Inbox {
    fn push(&self, event: &Arc<Event>, crowd: usize) {
        let mut queue = self.queue.lock();
        queue.bytes += [&event.old, &event.new].into_iter().flatten().map(|object| object.json.len()).sum::<usize>();
        if queue.is_closed || queue.bytes > BACKLOG_BYTES {
            *queue = Queue { is_closed: true, ..Queue::default() };
        } else {
            queue.events.push(event.clone());
            queue.crowd = crowd;
        }
        drop(queue);
        self.wake.notify_one();
    }
}

/// Inboxes by namespace, then by name, and then by their own address.
type Inboxes = HashMap<String, HashMap<String, BTreeMap<usize, Arc<Inbox>>>>;

#[derive(Default)]
pub(super) struct Watchers(Mutex<Inboxes>);

impl Watchers {
    pub fn deliver(&self, events: &[Arc<Event>]) {
        let inboxes = self.0.lock();
        for event in events.iter().filter(|_| !inboxes.is_empty()) {
            let (namespace, name) = split(&event.key);
            let namespaces = [Some(""), (!namespace.is_empty()).then_some(namespace)]
                .into_iter()
                .filter_map(|namespace| inboxes.get(namespace?));
            let groups = namespaces.flat_map(|names| [names.get(""), names.get(name)]).flatten();
            let crowd = groups.clone().map(BTreeMap::len).sum();
            groups.flat_map(BTreeMap::values).for_each(|inbox| inbox.push(event, crowd));
        }
    }

    fn each(&self, visit: impl FnMut(&Arc<Inbox>)) {
        self.0.lock().values().flat_map(HashMap::values).flat_map(BTreeMap::values).for_each(visit);
    }

    pub fn wake_all(&self) {
        self.each(|inbox| inbox.wake.notify_one());
    }

    pub fn close_all(&self) {
        self.each(|inbox| inbox.queue.lock().is_closed = true);
        self.wake_all();
    }

    pub fn clients(&self) -> usize {
        self.0
            .lock()
            .values()
            .flat_map(HashMap::values)
            .flat_map(BTreeMap::values)
            .filter(|inbox| inbox.is_client)
            .count()
    }
}

pub struct Watcher {
    collection: Arc<Collection>,
    scope: Scope,
    inbox: Arc<Inbox>,
}

impl Watcher {
    pub(super) fn join(collection: Arc<Collection>, scope: Scope, backlog: Vec<Arc<Event>>, is_client: bool) -> Self {
        let inbox = Arc::new(Inbox {
            queue: Mutex::new(Queue { events: backlog, ..Queue::default() }),
            wake: Notify::new(),
            is_client,
        });
        inbox.wake.notify_one();
        collection
            .watchers
            .0
            .lock()
            .entry(scope.namespace.clone())
            .or_default()
            .entry(scope.name.clone())
            .or_default()
            .insert(Arc::as_ptr(&inbox).addr(), inbox.clone());
        Self { collection, scope, inbox }
    }

    /// Resolves when there may be something to take.
    pub async fn woken(&self) {
        self.inbox.wake.notified().await;
    }

    /// How many watchers share the newest event that is still to be taken. It is 0 if there is none.
    pub fn crowd(&self) -> usize {
        self.inbox.queue.lock().crowd
    }

    pub fn take(&self) -> Delivery {
        let mut queue = self.inbox.queue.lock();
        if queue.is_closed { Delivery::Closed } else { Delivery::Events(std::mem::take(&mut *queue).events) }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut inboxes = self.collection.watchers.0.lock();
        let Some(names) = inboxes.get_mut(&self.scope.namespace) else { return };
        let Some(peers) = names.get_mut(&self.scope.name) else { return };
        peers.remove(&Arc::as_ptr(&self.inbox).addr());
        if peers.is_empty() {
            names.remove(&self.scope.name);
        }
        if names.is_empty() {
            inboxes.remove(&self.scope.namespace);
        }
    }
}
