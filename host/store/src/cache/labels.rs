//! Finds the objects that have one value of a label, without looking at the others.
//!
//! An index is made when a list first needs it, and is brought up to date by each later one. So writes pay nothing.

use std::collections::VecDeque;
use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdSet;
use parking_lot::Mutex;

use super::{Event, Object, Snapshot};
use crate::Revision;

/// A collection keeps those that were used last.
const INDEXES: usize = 16;
/// Other requests get a turn after this many objects or events.
const STRIDE: usize = 512;

/// One label, in one namespace or in all.
#[derive(Clone)]
pub struct LabelIndex {
    namespace: Arc<str>,
    label: Arc<str>,
    pub(super) revision: Revision,
    /// The label's value, and the object's key.
    entries: OrdSet<(Arc<str>, Arc<str>)>,
}

impl LabelIndex {
    pub(super) async fn build(snapshot: &Snapshot, namespace: &str, label: &str) -> Self {
        let mut index = Self {
            namespace: namespace.into(),
            label: label.into(),
            revision: snapshot.revision,
            entries: OrdSet::new(),
        };
        for (count, object) in (1..).zip(snapshot.range(namespace, "")) {
            index.entries.extend(index.entry(object));
            take_turns(count).await;
        }
        index
    }

    /// `events` are all those of its namespace, from its own revision up to `revision`.
    pub(super) async fn advance(mut self, events: Vec<Arc<Event>>, revision: Revision) -> Self {
        for (count, event) in (1..).zip(events) {
            if let Some(gone) = event.old.as_ref().and_then(|old| self.entry(old)) {
                self.entries.remove(&gone);
            }
            self.entries.extend(event.new.as_ref().and_then(|new| self.entry(new)));
            take_turns(count).await;
        }
        Self { revision, ..self }
    }

    fn entry(&self, object: &Object) -> Option<(Arc<str>, Arc<str>)> {
        Some((object.label(&self.label)?.into(), object.key.clone()))
    }

    fn is_of(&self, namespace: &str, label: &str) -> bool {
        *self.namespace == *namespace && *self.label == *label
    }

    /// The keys after `after`, in order, of the objects whose label has this value.
    pub fn keys<'a>(&'a self, value: &'a str, after: &str) -> impl Iterator<Item = &'a str> + Send + use<'a> {
        let start: (Arc<str>, Arc<str>) = (value.into(), after.into());
        let later = self.entries.range::<_, (Arc<str>, Arc<str>)>((Bound::Excluded(start), Bound::Unbounded));
        later.take_while(move |(own, _)| **own == *value).map(|(_, key)| &**key)
    }
}

async fn take_turns(count: usize) {
    if count.is_multiple_of(STRIDE) {
        tokio::task::yield_now().await;
    }
}

/// A collection's indexes, the one that was used last first.
#[derive(Default)]
pub(super) struct LabelIndexes(Mutex<VecDeque<LabelIndex>>);

impl LabelIndexes {
    pub fn get(&self, namespace: &str, label: &str) -> Option<LabelIndex> {
        self.0.lock().iter().find(|index| index.is_of(namespace, label)).cloned()
    }

    pub fn keep(&self, index: LabelIndex) {
        let mut all = self.0.lock();
        all.retain(|other| !other.is_of(&index.namespace, &index.label));
        all.truncate(INDEXES - 1);
        all.push_front(index);
    }

    /// Drops those that no list has used since `revision`.
    pub fn forget_before(&self, revision: Revision) {
        self.0.lock().retain(|index| index.revision >= revision);
    }
}
