//! A bounded cache of answers that expire. Callers who ask the same thing at once share one answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use api::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

const CAPACITY: usize = 8192;

/// An outcome, and when it expires.
type Slot<T> = Arc<OnceCell<(Result<T>, Instant)>>;

/// Keys are hashed, so that one costs the same however long it is, and no token is kept.
pub struct TtlCache<T>(Mutex<HashMap<String, Slot<T>>>);

impl<T> Default for TtlCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> TtlCache<T> {
    /// `ask` gives the answer and how long it holds. An error is never kept.
    pub async fn get(&self, key: &str, ask: impl Future<Output = Result<(T, Duration)>>) -> Result<T> {
        let slot = {
            let mut slots = self.0.lock();
            let now = Instant::now();
            let key = api::sha256(key.as_bytes());
            let holds = |slot: &Slot<T>| slot.get().is_none_or(|(_, expiry)| *expiry > now);
            if slots.len() >= CAPACITY {
                // Making room for many at once keeps the cost of each constant.
                let mut room = CAPACITY / 2;
                slots.retain(|_, slot| holds(slot) && room.checked_sub(1).inspect(|left| room = *left).is_some());
            }
            let slot = slots.entry(key).or_default();
            if !holds(slot) {
                *slot = Slot::default();
            }
            slot.clone()
        };
        let answer = async || {
            let outcome = ask.await;
            let life = outcome.as_ref().map_or(Duration::ZERO, |(_, life)| *life);
            (outcome.map(|(answer, _)| answer), Instant::now() + life)
        };
        slot.get_or_init(answer).await.0.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn answers_are_kept_while_they_hold_and_errors_never() {
        let cache = TtlCache::default();
        let hour = Duration::from_secs(3600);
        assert!(cache.get("a", async { Err(api::Status::no_route()) }).await.is_err());
        assert_eq!(cache.get("a", async { Ok((1, Duration::ZERO)) }).await, Ok(1));
        assert_eq!(cache.get("a", async { Ok((2, hour)) }).await, Ok(2));
        assert_eq!(cache.get("a", async { Ok((3, hour)) }).await, Ok(2));
        for key in 0..2 * CAPACITY {
            cache.get(&key.to_string(), async { Ok((0, hour)) }).await.unwrap();
        }
        assert!(cache.0.lock().len() <= CAPACITY);
    }
}
