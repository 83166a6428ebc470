//! The successive answers to one list, as a collection whose events are their differences.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use api::limits::MIB;
use parking_lot::Mutex;
use store::cache::{Cache, Collection};
use store::{Change, Entry, Follower, Revision};

use super::accept::Item;
use super::revisions::{self, TICK};

const COLLECTION: &str = "computed/objects";
/// What an object takes here besides its JSON.
const OBJECT_OVERHEAD: usize = 400;
/// History is kept until it is twice as large as the list, and as large as this.
const LEAST_HISTORY: usize = MIB / 4;
/// Sets the digest of a list apart from that of its only object.
const LIST_MARK: u64 = 0x5bd1_e995_9e37_79b9;

pub struct Mirror {
    cache: Cache,
    pub collection: Arc<Collection>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// That of the last answer.
    sequence: u64,
    /// Each object's digest and size.
    objects: HashMap<Arc<str>, (u64, usize)>,
    bytes: usize,
    /// The revisions of this mirror's lists and events that its history still reaches.
    issued: BTreeSet<Revision>,
    /// The revision after each batch of changes, and the bytes that it has added to the history.
    batches: VecDeque<(Revision, usize)>,
    history_bytes: usize,
}

/// One answer, on its way into a mirror.
pub struct Update<'a> {
    pub sequence: u64,
    pub items: &'a [Item],
    /// The list can hold only one object, so that object's revision will do for the list's.
    pub is_single: bool,
    /// An object's revision, which must be greater than the one given.
    pub revision_of: &'a dyn Fn(&Item, Revision) -> Revision,
    /// Hears of each object that is new or has changed, or whose source's version may have.
    pub annotate: &'a dyn Fn(&Item, &store::cache::Object),
}

impl Default for Mirror {
    fn default() -> Self {
        let cache = Cache::default();
        Self { collection: cache.collection(COLLECTION), cache, state: Mutex::default() }
    }
}

impl Mirror {
    /// One that has no objects, and never will.
    pub fn empty() -> Self {
        let mirror = Self::default();
        mirror.cache.reset(1, Vec::new());
        mirror
    }

    pub fn bytes(&self) -> usize {
        let state = fairness::lock(&self.state);
        state.bytes + state.history_bytes
    }

    /// What this mirror calls a revision that a client has. It knows its own, and any that stands for just what it
    /// now holds, as one from another replica may.
    pub fn locate(&self, revision: Revision) -> Option<Revision> {
        let state = fairness::lock(&self.state);
        let head = self.cache.revision();
        let own = state.issued.contains(&revision).then_some(revision);
        own.or(revisions::stands_for(revision, head as u64).then_some(head))
    }

    /// An answer that is older than the last is ignored.
    pub fn apply(&self, update: &Update<'_>) {
        let state = &mut *fairness::lock(&self.state);
        if update.sequence <= state.sequence {
            return;
        }
        state.sequence = update.sequence;
        let floor = self.cache.revision();
        let now = update.items.iter().map(|item| (item.key.clone(), (item.digest, item.json.len() + OBJECT_OVERHEAD)));
        let before = std::mem::replace(&mut state.objects, now.collect());
        let is_changed = |item: &&Item| before.get(&item.key).is_none_or(|(digest, _)| *digest != item.digest);
        let annotate = || {
            for item in update.items.iter().filter(|item| item.source_version.is_some() || is_changed(item)) {
                self.collection.get(&item.key).iter().for_each(|object| (update.annotate)(item, object));
            }
        };
        let gone = before.iter().filter(|(key, _)| !state.objects.contains_key(*key));
        let changes = update
            .items
            .iter()
            .filter(is_changed)
            .map(|item| (&item.key, Some(&item.json), (update.revision_of)(item, floor)));
        let changes = changes.chain(gone.map(|(key, (digest, _))| (key, None, revisions::after(floor, !digest))));
        let mut changes: Vec<Change> = changes
            .map(|(key, json, revision)| Change { key: self.collection.store_key(key), value: json.cloned(), revision })
            .collect();
        if changes.is_empty() && floor > 0 {
            return annotate();
        }

        if floor > 0 {
            // A client resumes after the last revision that it saw, so no two events may share one.
            for change in &mut changes {
                while !state.issued.insert(change.revision) {
                    change.revision += TICK;
                }
            }
            changes.sort_unstable_by_key(|change| change.revision);
        }
        let start = if update.is_single { 0 } else { LIST_MARK };
        let digest = update.items.iter().fold(start, |sum, item| sum.wrapping_add(item.digest));
        let head = revisions::after(changes.iter().map(|change| change.revision).fold(floor, Revision::max), digest);
        state.issued.insert(head);
        state.bytes = state.objects.values().map(|(_, bytes)| bytes).sum();
        if floor > 0 {
            let old_size = |change: &Change| before.get(&change.key[COLLECTION.len() + 1..]).map_or(0, |old| old.1);
            let added = changes.iter().map(|change| old_size(change) + OBJECT_OVERHEAD).sum();
            self.cache.apply(head, changes);
            self.trim_history(state, head, added);
        } else {
            let entry = |Change { key, value, revision }| Some(Entry { key, value: value?, revision });
            self.cache.reset(head, changes.into_iter().filter_map(entry).collect());
        }
        annotate();
    }

    /// The latest batch always stays.
    fn trim_history(&self, state: &mut State, head: Revision, added: usize) {
        while state.history_bytes + added > LEAST_HISTORY.max(2 * state.bytes)
            && let Some((revision, bytes)) = state.batches.pop_front()
        {
            state.history_bytes -= bytes;
            state.issued = state.issued.split_off(&revision);
            self.cache.compact(revision);
        }
        state.batches.push_back((head, added));
        state.history_bytes += added;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::plugins::computed::revisions::Revisions;

    type Objects = BTreeMap<String, u8>;

    fn apply(mirror: &Mirror, revisions: &Revisions, sequence: u64, objects: &Objects) {
        let item = |(name, size): (&String, &u8)| {
            Item::new(name, format!(r#"{{"metadata":{{"name":"{name}"}},"size":{size}}}"#).into())
        };
        let items: Vec<Item> = objects.iter().map(item).collect();
        let revision_of = &|item: &Item, floor| revisions.of(&item.key, item.digest, floor);
        mirror.apply(&Update { sequence, items: &items, is_single: false, revision_of, annotate: &|_, _| {} });
    }

    /// A client that has any revision ends up with the present objects, or is told to list again. It is never misled.
    #[test]
    fn a_watch_resumes_rightly_or_not_at_all_on_either_of_two_replicas() {
        let mut random = fastrand::Rng::with_seed(1);
        let replicas: [(Mirror, Revisions); 2] = Default::default();
        let mut source = Objects::new();
        let mut clients: Vec<(Revision, Objects)> = Vec::new();
        let mut seen = [Objects::new(), Objects::new()];
        let mut outcomes = [0; 2];
        let replay = |objects: &mut Objects, event: &store::cache::Event| match &event.new {
            Some(new) => objects.insert(event.key.to_string(), new.value()["size"].as_u64().unwrap() as u8),
            None => objects.remove(&*event.key),
        };
        for sequence in 1..2000 {
            for _ in 0..random.usize(..3) {
                let name = random.char('a'..='d').to_string();
                _ = if random.bool() { source.insert(name, random.u8(..2)) } else { source.remove(&name) };
            }
            let at = random.usize(..2);
            let (mirror, revisions) = &replicas[at];
            let mut last = mirror.cache.revision();
            apply(mirror, revisions, sequence, &source);
            apply(mirror, revisions, sequence - 1, &Objects::new());
            for event in mirror.collection.events_since(last).unwrap_or_default() {
                assert!(event.revision > std::mem::replace(&mut last, event.revision));
                replay(&mut seen[at], &event);
                clients.push((event.revision, seen[at].clone()));
            }
            seen[at] = source.clone();
            clients.push((mirror.cache.revision(), source.clone()));

            let (revision, mut objects) = clients[clients.len() - 1 - random.usize(..clients.len().min(9))].clone();
            let located = mirror.locate(revision);
            outcomes[usize::from(located.is_some())] += 1;
            if let Some(from) = located {
                mirror.collection.events_since(from).unwrap().iter().for_each(|event| _ = replay(&mut objects, event));
                assert_eq!(objects, source, "at step {sequence}");
            }
        }
        assert!(outcomes.iter().all(|count| *count > 200), "{outcomes:?}");
        assert!(replicas.iter().all(|(mirror, _)| mirror.bytes() < 2 * LEAST_HISTORY));
    }
}
