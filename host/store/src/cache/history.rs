//! One resource's recent events. When there are too many, those of the namespace that made most go first.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use api::limits::MIB;

use super::Object;
use crate::Revision;

/// A busy resource's history is cut short at this size, before its time is up.
const CAPACITY: usize = 32 * MIB;
/// What an event counts as at least, so that there are at most 100,000.
const LEAST_WEIGHT: usize = CAPACITY / 100_000;
/// A namespace with more than this is cut by itself.
const FAIR_SHARE: usize = CAPACITY / 8;

/// One change to one object.
#[derive(Debug)]
pub struct Event {
    pub revision: Revision,
    pub key: Arc<str>,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
    pub(super) departed: OnceLock<Option<Arc<Object>>>,
}

impl Event {
    /// The old content at the new revision, which is what a `DELETED` event carries.
    pub fn departed(&self) -> Option<&Arc<Object>> {
        self.departed
            .get_or_init(|| self.old.as_ref().map(|old| Arc::new(Object::new(&old.key, self.revision, &old.stored()))))
            .as_ref()
    }

    fn namespace(&self) -> &str {
        self.key.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    /// What only this event keeps in memory.
    fn weight(&self) -> usize {
        self.old.as_ref().map_or(0, |old| old.json.len()).max(LEAST_WEIGHT)
    }
}

/// The history no longer goes back to the revision asked for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Expired {
    pub oldest: Revision,
}

#[derive(Default)]
pub(super) struct History {
    events: VecDeque<Arc<Event>>,
    weight: usize,
    /// Every event after this revision is here, apart from those that `namespace_floors` names.
    floor: Revision,
    namespace_floors: HashMap<String, Revision>,
}

impl History {
    pub fn starting_at(floor: Revision) -> Self {
        Self { floor, ..Self::default() }
    }

    /// The events of `namespace`, or of all if it is empty, that come after `revision`.
    pub fn since(
        &self,
        namespace: &str,
        revision: Revision,
    ) -> Result<impl DoubleEndedIterator<Item = &Arc<Event>>, Expired> {
        let floors = self.namespace_floors.iter().filter(|(own, _)| namespace.is_empty() || *own == namespace);
        let oldest = floors.map(|(_, floor)| *floor).fold(self.floor, Revision::max);
        if revision < oldest {
            return Err(Expired { oldest });
        }
        let later = self.events.range(self.events.partition_point(|event| event.revision <= revision)..);
        Ok(later.filter(move |event| namespace.is_empty() || event.namespace() == namespace))
    }

    pub fn push(&mut self, event: Arc<Event>) {
        self.weight += event.weight();
        self.events.push_back(event);
        if self.weight > CAPACITY {
            self.make_room();
        }
    }

    /// It frees half a share at a time, so that the events are seldom counted.
    fn make_room(&mut self) {
        let target = CAPACITY - FAIR_SHARE / 2;
        let mut weights = HashMap::<&str, usize>::new();
        self.events.iter().for_each(|event| *weights.entry(event.namespace()).or_default() += event.weight());
        let heaviest = weights.into_iter().max_by_key(|(_, weight)| *weight).filter(|(_, weight)| *weight > FAIR_SHARE);
        let Some(heaviest) = heaviest.map(|(namespace, _)| namespace.to_owned()) else {
            return self.forget_while(|history, _| history.weight > target);
        };
        let mut floor = self.floor;
        self.events.retain(|event| {
            let goes = self.weight > target && event.namespace() == heaviest;
            if goes {
                self.weight -= event.weight();
                floor = event.revision;
            }
            !goes
        });
        self.namespace_floors.insert(heaviest, floor);
    }

    pub fn forget_up_to(&mut self, revision: Revision) {
        self.forget_while(|_, event| event.revision <= revision);
        if self.events.len() < self.events.capacity() / 4 {
            self.events.shrink_to_fit();
        }
    }

    fn forget_while(&mut self, condition: impl Fn(&Self, &Event) -> bool) {
        while let Some(event) = self.events.front().filter(|event| condition(self, event)).cloned() {
            self.floor = event.revision;
            self.weight -= event.weight();
            self.events.pop_front();
        }
        self.namespace_floors.retain(|_, floor| *floor > self.floor);
    }
}
