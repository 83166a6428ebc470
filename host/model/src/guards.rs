//! Makes a rule over several objects hold.
//!
//! Hooks name guards. The store then commits the write only if no other with one of those guards was committed since
//! the attempt began, and otherwise the write is tried again. That alone is correct. The queues only keep a crowd of
//! writes from each trying again after every commit.

use std::collections::{BTreeMap, BTreeSet};

use fairness::KeyedLock;
use parking_lot::Mutex;
use store::{MAX_GUARDS, Revision};
use tokio::sync::OwnedMutexGuard;

/// One replica's queue for each guard.
pub type GuardQueues = KeyedLock<String>;

/// The guards of one write, through all its attempts.
pub struct Guards<'a> {
    queues: &'a GuardQueues,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Every read of this attempt sees all the writes up to here.
    seen: Revision,
    named: BTreeSet<String>,
    /// Kept between attempts, so that on one replica the second succeeds.
    turns: BTreeMap<String, OwnedMutexGuard<()>>,
    has_waited: bool,
    has_tried_to_commit: bool,
    has_reached_store: bool,
}

impl<'a> Guards<'a> {
    pub fn new(queues: &'a GuardQueues) -> Self {
        Self { queues, state: Mutex::default() }
    }

    pub fn begin_attempt(&self, seen: Revision) {
        let state = &mut *self.state.lock();
        state.named.clear();
        (state.seen, state.has_waited, state.has_tried_to_commit) = (seen, false, false);
    }

    /// Each plugin has names of its own.
    pub fn name(&self, plugin: &str, name: &str) -> Result<(), String> {
        let named = &mut self.state.lock().named;
        named.insert(api::sha256([plugin, "/", name].concat().as_bytes()));
        if named.len() > MAX_GUARDS {
            return Err(format!("it takes the write past the limit of {MAX_GUARDS} guards"));
        }
        Ok(())
    }

    /// Comes to the front of each guard's queue. False if another write was ahead, so that this attempt is out of
    /// date. The caller must hold no plugin instance.
    pub async fn take_turns(&self) -> bool {
        let Err(wanted) = self.try_turns() else { return !self.state.lock().has_waited };
        let mut turns = BTreeMap::new();
        // In order, and with none held, so that no two writes wait for each other.
        for name in wanted {
            turns.insert(name.clone(), self.queues.lock(name).await);
        }
        let state = &mut *self.state.lock();
        (state.turns, state.has_waited) = (turns, true);
        false
    }

    /// If any queue is busy, it gives up all its turns, and returns the names to wait for.
    fn try_turns(&self) -> Result<(), BTreeSet<String>> {
        let State { named, turns, .. } = &mut *self.state.lock();
        turns.retain(|name, _| named.contains(name));
        for name in named.iter() {
            if !turns.contains_key(name) {
                let Some(turn) = self.queues.try_lock(name.clone()) else {
                    turns.clear();
                    return Err(named.clone());
                };
                turns.insert(name.clone(), turn);
            }
        }
        Ok(())
    }

    /// What the store is to check. None if the attempt is already known to be out of date.
    pub async fn for_commit(&self) -> Option<store::Guards> {
        let is_current = self.take_turns().await;
        let state = &mut *self.state.lock();
        state.has_tried_to_commit = true;
        state.has_reached_store |= is_current;
        is_current.then(|| store::Guards { names: state.named.iter().cloned().collect(), seen: state.seen })
    }

    /// Whether an attempt that was not stored may have failed for a guard.
    pub fn may_have_conflicted(&self) -> bool {
        let state = self.state.lock();
        state.has_tried_to_commit && !state.named.is_empty()
    }

    /// Whether an earlier attempt got as far as the store.
    pub fn has_reached_store(&self) -> bool {
        self.state.lock().has_reached_store
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn attempt(guards: &Guards<'_>, seen: Revision, names: &[(&str, &str)]) {
        guards.begin_attempt(seen);
        names.iter().for_each(|(plugin, name)| guards.name(plugin, name).unwrap());
    }

    #[test]
    fn a_write_that_had_to_queue_tries_again_and_keeps_its_turn() {
        let queues = GuardQueues::default();
        let [first, second, other] = [(); 3].map(|()| Guards::new(&queues));
        attempt(&first, 1, &[("p", "b")]);
        attempt(&second, 1, &[("p", "a"), ("p", "b")]);
        attempt(&other, 1, &[("q", "b")]);
        assert_eq!(first.for_commit().now_or_never().flatten().unwrap().seen, 1);
        assert!(other.for_commit().now_or_never().flatten().is_some());
        let mut waiting = Box::pin(second.for_commit());
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(first);
        assert!(waiting.now_or_never().unwrap().is_none());
        assert!(second.may_have_conflicted() && !second.has_reached_store());

        attempt(&other, 2, &[("p", "a")]);
        assert!(other.for_commit().now_or_never().is_none());
        attempt(&second, 2, &[("p", "a"), ("p", "b")]);
        let claimed = second.for_commit().now_or_never().flatten().unwrap();
        assert_eq!((claimed.names.len(), claimed.seen), (2, 2));
    }
}
