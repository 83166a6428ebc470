//! Resource versions for objects that are not stored.
//!
//! A revision is a time in its high bits, and a digest of the content in its low ones. The time makes revisions rise.
//! The digest lets any replica, also after a restart, tell whether a revision that a client sends is still current.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use store::Revision;

const DIGEST_BITS: u32 = 27;
/// The least step in time.
pub const TICK: Revision = 1 << DIGEST_BITS;
/// With these, 36 bits of time last from 2025 until 2094.
const TICKS_IN_A_SECOND: u128 = 32;
const EPOCH: Duration = Duration::from_secs(1_735_689_600);
/// Between this many objects and twice as many are remembered.
const GENERATION: usize = 100_000;

/// Whether a revision was given to content with this digest.
pub fn stands_for(revision: Revision, digest: u64) -> bool {
    (revision as u64 ^ digest).trailing_zeros() >= DIGEST_BITS
}

/// A revision for this digest, which is greater than `floor` and than any of an earlier tick.
pub fn after(floor: Revision, digest: u64) -> Revision {
    let since = SystemTime::now().duration_since(UNIX_EPOCH + EPOCH).unwrap_or_default();
    let now = (since.as_millis() * TICKS_IN_A_SECOND / 1000) as Revision % (Revision::MAX / TICK);
    now.max(floor / TICK + 1) * TICK + (digest % TICK as u64) as Revision
}

/// The revision that each user was last given for each object, so that it stays the same while the object does.
#[derive(Default)]
pub struct Revisions {
    hasher: RandomState,
    /// The recent ones, and those before.
    known: Mutex<[HashMap<u64, Revision>; 2]>,
}

impl Revisions {
    /// It is greater than `floor`.
    pub fn of(&self, object: impl std::hash::Hash, digest: u64, floor: Revision) -> Revision {
        let id = self.hasher.hash_one(object);
        let [recent, older] = &mut *self.known.lock();
        let last = recent.get(&id).or(older.get(&id)).copied().unwrap_or_default();
        let revision = if last > floor && stands_for(last, digest) { last } else { after(last.max(floor), digest) };
        if recent.len() >= GENERATION {
            *older = std::mem::take(recent);
        }
        recent.insert(id, revision);
        revision
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_stays_while_its_object_does_and_otherwise_rises() {
        let revisions = Revisions::default();
        let first = revisions.of("a", 7, 0);
        assert_eq!(revisions.of("a", 7, 0), first);
        let second = revisions.of("a", 3, 0);
        let third = revisions.of("a", 7, 0);
        assert!(0 < first && first < second && second < third && third < revisions.of("a", 7, third));
        assert!(stands_for(first, 7) && stands_for(third, 7) && !stands_for(second, 7));
    }

    #[test]
    fn only_so_many_objects_are_remembered_and_one_in_use_is_among_them() {
        let revisions = Revisions::default();
        let kept = revisions.of("kept", 1, after(0, 0) + 9999 * TICK);
        for index in 0..3 * GENERATION {
            revisions.of(index, 1, 0);
            assert!(index % 1000 > 0 || revisions.of("kept", 1, 0) == kept);
        }
        assert!(revisions.known.lock().iter().all(|known| known.len() <= GENERATION));
    }
}
