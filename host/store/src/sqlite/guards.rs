//! When each guard was last committed. One process has the file to itself, so none of this need be stored.

use std::hash::{BuildHasher, RandomState};

use crate::{Guards, Revision};

/// Names share this many slots, so there is nothing to clear away. Two that meet in one cost a write another attempt.
const SLOTS: usize = 1 << 16;

pub struct GuardTable {
    committed: Vec<Revision>,
    hasher: RandomState,
}

impl Default for GuardTable {
    fn default() -> Self {
        Self { committed: vec![0; SLOTS], hasher: RandomState::new() }
    }
}

impl GuardTable {
    fn slot(&self, name: &str) -> usize {
        self.hasher.hash_one(name) as usize % SLOTS
    }

    pub fn admits(&self, guards: &Guards) -> bool {
        guards.names.iter().all(|name| self.committed[self.slot(name)] <= guards.seen)
    }

    pub fn record(&mut self, guards: &Guards, revision: Revision) {
        for name in &guards.names {
            let slot = self.slot(name);
            self.committed[slot] = revision;
        }
    }

    /// After a transaction has failed. No write could ever have seen its revisions.
    pub fn roll_back_to(&mut self, revision: Revision) {
        self.committed.iter_mut().filter(|slot| **slot > revision).for_each(|slot| *slot = revision);
    }
}
