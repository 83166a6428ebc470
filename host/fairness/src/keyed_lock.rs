//! A lock for each key, so that whoever is slow holds up only those who want the same thing.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

pub struct KeyedLock<K>(Mutex<HashMap<K, Weak<tokio::sync::Mutex<()>>>>);

impl<K> Default for KeyedLock<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> KeyedLock<K> {
    pub async fn lock(&self, key: K) -> OwnedMutexGuard<()> {
        self.lock_for(key).lock_owned().await
    }

    pub fn try_lock(&self, key: K) -> Option<OwnedMutexGuard<()>> {
        self.lock_for(key).try_lock_owned().ok()
    }

    fn lock_for(&self, key: K) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock();
        // Unused locks are cleared out when the table would grow, which keeps the cost of each constant.
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        let slot = locks.entry(key).or_default();
        let lock = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&lock);
        lock
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_the_same_key_waits_and_unused_keys_are_forgotten() {
        let locks = KeyedLock::default();
        let held = locks.lock(0).now_or_never().unwrap();
        assert!((1..1000).all(|key| locks.lock(key).now_or_never().is_some()));
        assert!(locks.lock(0).now_or_never().is_none());
        drop(held);
        assert!(locks.lock(0).now_or_never().is_some());
        assert!(locks.0.lock().len() < 10);
    }
}
