//! What the host remembers of each object between reconciles. Losing it costs only applies that change nothing.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use store::Revision;
use tokio::time::Instant;

use super::Key;
use super::events::EventLog;
use super::pace::Pace;

/// Under a key that no client knows, so that nobody can make two values pass for one.
pub fn fingerprint(value: impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(value)
}

/// An apply, and what it left. While both are the same, another would change nothing.
#[derive(Clone, Copy)]
pub struct Applied {
    pub config: u64,
    pub result: u64,
    /// One at which the object was known to have that result.
    pub revision: Revision,
}

#[derive(Default)]
pub struct Remembered {
    pub uid: u64,
    /// In the order of their `config`.
    pub children: Vec<Applied>,
    pub status: Option<Applied>,
    pub events: EventLog,
    pub pace: Pace,
    /// How many reconciles in a row have met a conflict.
    pub conflicts: u8,
    /// With `watches`, a requeue outlasts the reconciles that come before it.
    pub requeue_at: Option<Instant>,
}

impl Remembered {
    /// How long it is until the earliest requeue that was not yet due when a reconcile `began`, or until that one's own.
    pub fn keep_requeue(&mut self, began: Instant, asked: Option<Duration>) -> Option<Duration> {
        let now = Instant::now();
        self.requeue_at =
            self.requeue_at.filter(|at| *at > began).into_iter().chain(asked.map(|delay| now + delay)).min();
        self.requeue_at.map(|at| at.saturating_duration_since(now))
    }
}

/// One controller's. It outlasts an upgrade.
#[derive(Default)]
pub struct Memory(Mutex<HashMap<Key, Box<Remembered>>>);

impl Memory {
    /// A reconcile has its object's part to itself.
    pub fn take(&self, key: &str) -> Box<Remembered> {
        let mut all = self.0.lock();
        let (count, capacity) = (all.len(), all.capacity());
        if count < capacity / 8 {
            all.shrink_to(2 * count);
        }
        all.remove(key).unwrap_or_default()
    }

    pub fn put(&self, key: Key, remembered: Box<Remembered>) {
        self.0.lock().insert(key, remembered);
    }

    pub fn keys(&self) -> Vec<Key> {
        self.0.lock().keys().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_requeue_outlasts_earlier_reconciles_and_ends_with_its_own() {
        let mut remembered = Remembered::default();
        for (wait, asked, expected) in
            [(0, Some(30), Some(30)), (10, None, Some(20)), (0, Some(60), Some(20)), (20, None, None)]
        {
            tokio::time::sleep(Duration::from_secs(wait)).await;
            let left = remembered.keep_requeue(Instant::now(), asked.map(Duration::from_secs));
            assert_eq!(left, expected.map(Duration::from_secs));
        }
    }
}
