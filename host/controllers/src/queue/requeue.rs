use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

/// When a key is to be reconciled again, apart from whenever it is added. The earliest of its parts holds.
#[derive(Default)]
#[must_use]
pub struct Requeue {
    after: Option<Duration>,
    first_backoff: Option<Duration>,
    triggers: Vec<BoxFuture<'static, ()>>,
    gate: Option<Arc<Semaphore>>,
    /// The changes up to this revision are the reconcile's own, or were known to it.
    pub(super) seen: store::Revision,
}

impl Requeue {
    pub fn never() -> Self {
        Self::default()
    }

    pub fn after(delay: Duration) -> Self {
        Self { after: Some(delay), ..Self::default() }
    }

    /// After a delay that doubles each time in a row that this is asked for. An error does the same.
    pub fn with_backoff() -> Self {
        Self::with_backoff_from(FIRST_BACKOFF)
    }

    pub fn with_backoff_from(first: Duration) -> Self {
        Self { first_backoff: Some(first), ..Self::default() }
    }

    /// Keeps a backoff that it already has.
    pub fn or_with_backoff_from(self, first: Duration) -> Self {
        Self { first_backoff: self.first_backoff.or(Some(first)), ..self }
    }

    /// When `change` resolves. This is how a reconcile watches what it has read.
    pub fn when(change: impl Future<Output = ()> + Send + 'static) -> Self {
        Self::never().or_when(change)
    }

    pub fn or_when(mut self, change: impl Future<Output = ()> + Send + 'static) -> Self {
        self.triggers.push(change.boxed());
        self
    }

    /// Once it is time, the key also waits for a permit, which its reconcile holds. Adding the key needs none.
    pub fn through(self, gate: Arc<Semaphore>) -> Self {
        Self { gate: Some(gate), ..self }
    }

    /// Keeps a reconcile's report of its own failure from cutting its backoff short.
    pub(crate) fn having_written(self, revision: store::Revision) -> Self {
        Self { seen: if self.backs_off() { revision } else { 0 }, ..self }
    }

    pub(super) fn is_never(&self) -> bool {
        self.after.is_none() && self.first_backoff.is_none() && self.triggers.is_empty()
    }

    pub(super) fn backs_off(&self) -> bool {
        self.first_backoff.is_some()
    }

    /// Resolves when it is time. `backoffs` counts those before this one. No trigger is heeded during `rest`.
    pub(super) async fn due(self, backoffs: u32, rest: Duration) -> Option<OwnedSemaphorePermit> {
        let backoff = self.first_backoff.map(|first| first.saturating_mul(1 << backoffs.min(20)).min(LONGEST_BACKOFF));
        let delay = self.after.into_iter().chain(backoff).min().unwrap_or(Duration::MAX);
        let triggered = async {
            if self.triggers.is_empty() {
                return std::future::pending().await;
            }
            tokio::time::sleep(rest).await;
            futures::future::select_all(self.triggers).await;
        };
        // Either way, it is time.
        let _ = tokio::time::timeout(delay, triggered).await;
        self.gate?.acquire_owned().await.ok()
    }
}
