//! The work queue. It has one entry for each key, and no two reconciles of a key overlap. A key that is added during
//! its reconcile gets one more. Nothing is polled: a key that waits costs a sleeping task.

mod metrics;
mod requeue;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use api::{Result, Status};
use fairness::RoundRobin;
use futures::FutureExt;
use model::Fences;
use parking_lot::Mutex;
use store::Revision;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use self::metrics::QueueMetrics;
pub use self::requeue::Requeue;

/// After a reconcile, its triggers are ignored for this many times as long as it took, up to [`LONGEST_REST`]. A busy
/// input then cannot keep a costly reconcile running all the time.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(2);

/// How many reconciles run at once.
#[derive(Clone, Copy)]
pub struct Workers {
    pub count: usize,
    /// A reconcile that takes longer is taken to be waiting for a peer, such as a webhook, and no longer counts.
    pub patience: Duration,
}

impl Default for Workers {
    fn default() -> Self {
        Self { count: 32, patience: Duration::from_secs(1) }
    }
}

enum Phase {
    Queued,
    Running {
        /// The revision of the latest change that was added meanwhile, or 0.
        changed_at: Revision,
    },
    /// Dropping the sender ends the wait.
    Waiting {
        _cancel: oneshot::Sender<()>,
        seen: Revision,
    },
}

struct Entry {
    flow: Arc<str>,
    phase: Phase,
    backoffs: u32,
    queued_at: Instant,
    /// From the gate that its last requeue named.
    pass: Option<OwnedSemaphorePermit>,
}

struct State<K> {
    entries: HashMap<K, Entry>,
    ready: RoundRobin<Arc<str>, K>,
}

pub struct WorkQueue<K> {
    state: Mutex<State<K>>,
    added: Notify,
    metrics: QueueMetrics,
}

impl<K> Drop for WorkQueue<K> {
    fn drop(&mut self) {
        let queued = self.state.get_mut().entries.values().filter(|entry| matches!(entry.phase, Phase::Queued));
        self.metrics.depth.dec_by(queued.count() as i64);
    }
}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> WorkQueue<K> {
    pub fn new() -> Arc<Self> {
        Self::measured(QueueMetrics::default())
    }

    pub fn measured(metrics: QueueMetrics) -> Arc<Self> {
        let state = State { entries: HashMap::new(), ready: RoundRobin::default() };
        Arc::new(Self { state: Mutex::new(state), added: Notify::new(), metrics })
    }

    /// Flows take turns, so keys that arrive in great numbers together should share one.
    pub fn add(&self, flow: &str, key: K) {
        self.add_change(flow, key, Revision::MAX);
    }

    /// As [`Self::add`], for a change that the key's last reconcile may have made itself.
    pub(crate) fn add_change(&self, flow: &str, key: K, revision: Revision) {
        self.enqueue(flow, key, revision, None);
    }

    fn enqueue(&self, flow: &str, key: K, revision: Revision, pass: Option<OwnedSemaphorePermit>) {
        let State { entries, ready } = &mut *self.state.lock();
        let backoffs = match entries.get_mut(&key) {
            Some(Entry { phase: Phase::Queued, .. }) => return,
            Some(Entry { phase: Phase::Running { changed_at }, .. }) => return *changed_at = revision.max(*changed_at),
            Some(Entry { phase: Phase::Waiting { seen, .. }, .. }) if revision <= *seen => return,
            waiting => waiting.map_or(0, |entry| entry.backoffs),
        };
        let flow: Arc<str> = flow.into();
        ready.push(flow.clone(), key.clone());
        entries.insert(key, Entry { flow, phase: Phase::Queued, backoffs, queued_at: Instant::now(), pass });
        self.announce();
    }

    fn announce(&self) {
        self.metrics.adds.inc();
        self.metrics.depth.inc();
        self.added.notify_one();
    }

    /// How many keys are queued, running or waiting.
    pub fn keys(&self) -> usize {
        self.state.lock().entries.len()
    }

    /// When the key last joined the queue.
    pub fn queued_at(&self, key: &K) -> Option<Instant> {
        self.state.lock().entries.get(key).map(|entry| entry.queued_at)
    }

    /// Whether a reconcile of `key` is running, or is waiting only for a worker.
    pub fn is_pending(&self, key: &K) -> bool {
        self.state.lock().entries.get(key).is_some_and(|entry| !matches!(entry.phase, Phase::Waiting { .. }))
    }

    /// Runs until it is dropped, and its reconciles with it. They are under the caller's fences.
    pub async fn run<F>(self: &Arc<Self>, workers: Workers, reconcile: impl Fn(K) -> F)
    where
        F: Future<Output = Result<Requeue>> + Send + 'static,
    {
        let free_workers = Arc::new(Semaphore::new(workers.count));
        let mut tasks = JoinSet::new();
        while let Ok(worker) = free_workers.clone().acquire_owned().await {
            let key = loop {
                tokio::select! {
                    biased;
                    Some(_) = tasks.join_next() => {}
                    key = self.next() => break key,
                }
            };
            let work = self.clone().work(key.clone(), Box::pin(reconcile(key)), worker, workers.patience);
            tasks.spawn(Fences::current().around(work));
        }
    }

    async fn next(&self) -> K {
        loop {
            if let Some(key) = self.start_next() {
                return key;
            }
            self.added.notified().await;
        }
    }

    fn start_next(&self) -> Option<K> {
        let mut state = self.state.lock();
        let key = state.ready.pop()?;
        let entry = state.entries.get_mut(&key)?;
        entry.phase = Phase::Running { changed_at: 0 };
        self.metrics.depth.dec();
        self.metrics.queue_duration.observe(entry.queued_at.elapsed().as_secs_f64());
        Some(key)
    }

    async fn work(
        self: Arc<Self>,
        key: K,
        reconcile: impl Future<Output = Result<Requeue>> + Unpin,
        worker: OwnedSemaphorePermit,
        patience: Duration,
    ) {
        let began = Instant::now();
        let mut reconcile = AssertUnwindSafe(reconcile).catch_unwind();
        let in_time = tokio::time::timeout(patience, &mut reconcile).await;
        drop(worker);
        let outcome = match in_time {
            Ok(outcome) => outcome,
            Err(_) => (&mut reconcile).await,
        };
        drop(reconcile);
        let requeue = outcome.unwrap_or_else(|_| Err(Status::internal("it panicked"))).unwrap_or_else(|status| {
            tracing::debug!(?key, cause = status.message, "a controller will try again");
            Requeue::with_backoff()
        });
        self.metrics.work_duration.observe(began.elapsed().as_secs_f64());
        self.metrics.retries.inc_by(requeue.backs_off().into());
        let (cancel, cancelled) = oneshot::channel();
        let Some((flow, backoffs)) = self.finish(&key, &requeue, cancel) else { return };
        tokio::select! {
            biased;
            _ = cancelled => {}
            pass = requeue.due(backoffs, LONGEST_REST.min(began.elapsed() * REST_FACTOR)) => {
                self.enqueue(&flow, key, Revision::MAX, pass)
            }
        }
    }

    /// If the key is now to wait, returns its flow and how often it has backed off before.
    fn finish(&self, key: &K, requeue: &Requeue, cancel: oneshot::Sender<()>) -> Option<(Arc<str>, u32)> {
        let State { entries, ready } = &mut *self.state.lock();
        let entry = entries.get_mut(key)?;
        entry.pass = None;
        let earlier_backoffs = entry.backoffs;
        entry.backoffs = if requeue.backs_off() { earlier_backoffs.saturating_add(1) } else { 0 };
        if matches!(entry.phase, Phase::Running { changed_at } if changed_at > requeue.seen) {
            entry.phase = Phase::Queued;
            entry.queued_at = Instant::now();
            ready.push(entry.flow.clone(), key.clone());
            self.announce();
            return None;
        }
        if requeue.is_never() {
            entries.remove(key);
            if entries.len() < entries.capacity() / 8 {
                entries.shrink_to(2 * entries.len());
            }
            return None;
        }
        entry.phase = Phase::Waiting { _cancel: cancel, seen: requeue.seen };
        Some((entry.flow.clone(), earlier_backoffs))
    }
}
