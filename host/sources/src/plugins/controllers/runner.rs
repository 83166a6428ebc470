//! One controller: its queue, what fills it, and what becomes of each reconcile's result.

use std::sync::Arc;
use std::time::Duration;

use api::Json;
use api::manifest::ControllerDefinition;
use api::plugin::outcome::Event;
use controllers::{Requeue, WorkQueue, Workers};
use fairness::Tenant;
use futures::future::OptionFuture;
use model::Served;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::feeds::{Feeds, Role};
use super::mapper::Mapper;
use super::memory::{Memory, Remembered, fingerprint};
use super::pace::{FREE_STREAK, PROMPT};
use super::reads::{Reads, ReadsOf, Unwatched};
use super::reconcile::{Failure, Reconcile};
use super::report::Report;
use super::writer::identity;
use super::{Key, split_key};
use crate::plugins::acting::{Actor, Tally};
use crate::plugins::serving::{ControllerMetrics, ReadLog};

/// A reconcile that outlasts the patience is waiting for a peer or for its turn, and holds up no other.
const WORKERS: Workers = Workers { count: 32, patience: Duration::from_millis(200) };
/// Retries of objects that have failed and have not changed since. The other instances stay free for those that may
/// succeed.
const CONCURRENT_RETRIES: usize = 8;
/// This many conflicts in a row are retried in silence.
const QUIET_CONFLICTS: u8 = 5;
const CONFLICT_BACKOFF: Duration = Duration::from_millis(20);
/// For a reconcile that has read what is not served.
const BLIND_BACKOFF: Duration = Duration::from_secs(1);

pub struct Runner {
    actor: Arc<Actor>,
    pub definition: Arc<ControllerDefinition>,
    /// Its field manager.
    manager: String,
    queue: Arc<WorkQueue<Key>>,
    pub feeds: Feeds,
    reads: Arc<Reads>,
    memory: Arc<Memory>,
    metrics: Arc<ControllerMetrics>,
    pub report: Arc<Report>,
    retries: Arc<Semaphore>,
}

/// What one reconcile came to.
pub struct Finished {
    pub result: Result<Option<Duration>, Failure>,
    pub tally: Tally,
    /// Enough of the object for an Event, or null.
    about: Value,
}

impl Runner {
    pub fn new(
        actor: Arc<Actor>,
        definition: &ControllerDefinition,
        memory: Arc<Memory>,
        metrics: Arc<ControllerMetrics>,
        report: Arc<Report>,
    ) -> Arc<Self> {
        let definition = Arc::new(definition.clone());
        let queue = WorkQueue::measured(metrics.queue.clone());
        metrics.max_workers.set(workers(&definition).count as i64);
        Arc::new(Self {
            manager: format!("{}/{}", actor.hooks.name, definition.name),
            feeds: Feeds::new(actor.clone(), definition.clone(), queue.clone(), memory.clone()),
            reads: Reads::new(queue.clone(), actor.read_budget.clone()),
            retries: Arc::new(Semaphore::new(CONCURRENT_RETRIES)),
            actor,
            definition,
            queue,
            memory,
            metrics,
            report,
        })
    }

    /// Runs until it is dropped. Every feed is tried first, so that each object is reconciled only once.
    pub async fn run(self: Arc<Self>) {
        let feeds = &self.feeds;
        let all = feeds.all();
        let loaded = futures::future::join_all(all.iter().map(|feed| feeds.load(feed))).await;
        let report = || self.report.set_obstacles(feeds);
        report();
        let following = all.into_iter().zip(loaded).map(|(feed, state)| feeds.follow(feed, state, report));
        let resync = async {
            loop {
                feeds.wake_all();
                tokio::time::sleep(self.definition.resync()).await;
            }
        };
        let work = self.queue.run(workers(&self.definition), |key| self.clone().work(key));
        let mapper = self.mapper();
        let mapping = OptionFuture::from(mapper.as_ref().map(|mapper| mapper.run(&self.queue)));
        futures::future::join4(resync, futures::future::join_all(following), mapping, work).await;
    }

    /// Only a controller with `watches` has one.
    pub fn mapper(&self) -> Option<Mapper<'_>> {
        let Self { actor, definition, feeds, report, .. } = self;
        definition.watches.is_some().then(|| Mapper { actor, definition, feeds, report })
    }

    async fn work(self: Arc<Self>, key: Key) -> api::Result<Requeue> {
        let mut remembered = self.memory.take(&key);
        // If the resource comes back, its feed wakes every object. With `watches`, predicates might ignore that.
        let Ok(served) = self.feeds.subject(&key) else {
            self.reads.forget(&key);
            self.report.set(&key, None, Vec::new());
            let is_kept = self.definition.watches.is_some();
            return Ok(if is_kept { Requeue::with_backoff_from(BLIND_BACKOFF) } else { Requeue::never() });
        };
        let generation = || served.resource.collection.get(&key)?.value().meta("generation").as_i64();
        let generation = remembered.pace.is_slowed().then(generation).flatten().unwrap_or_default();
        if let Some(left) = remembered.pace.hold(self.queue.queued_at(&key).unwrap_or_else(Instant::now), generation) {
            self.memory.put(key, remembered);
            return Ok(Requeue::after(left));
        }

        let catalog = self.actor.catalogs.current();
        let active = self.metrics.begin();
        let began = Instant::now();
        let mut finished = self.reconcile(&served, &key, &mut remembered).await;
        if let (Ok(delay), Some(_)) = (&mut finished.result, &self.definition.watches) {
            *delay = remembered.keep_requeue(began, *delay);
        }
        let is_blind = finished.tally.is_blind;
        let is_forgotten = finished.about.is_null() && matches!(finished.result, Ok(None) | Err(Failure::Terminal(_)));
        let (result, requeue) = self.conclude(&key, finished, &mut remembered).await;
        active.end(result);
        if is_forgotten {
            self.reads.forget(&key);
            if result == "error" {
                self.report.set(&key, None, Vec::new());
            }
            return Ok(requeue);
        }
        self.memory.put(key, remembered);
        let served_at_last = self.actor.catalogs.clone().change_after(catalog);
        Ok(if is_blind { requeue.or_with_backoff_from(BLIND_BACKOFF).or_when(served_at_last) } else { requeue })
    }

    pub async fn reconcile(&self, served: &Served, key: &Key, remembered: &mut Remembered) -> Finished {
        let tally = &Arc::new(Mutex::new(Tally::default()));
        let mut about = Value::Null;
        let broke = |cause: String| Failure::Error(Event::warning("ReconcileError", &cause));
        let attempt = async {
            let namespace = split_key(key).0;
            let turn = self.actor.hooks.plugin.controller_turn(Tenant::new(namespace, namespace)).await;
            let turn = turn.map_err(|fault| broke(format!("the plugin {fault}")))?;
            self.actor.account.confirm_lead().await.map_err(|_| Failure::Outdated)?;
            self.reads.forget(key);
            let is_followed = self.feeds.source(Role::Subject, namespace).is_ok();
            let object = match served.resource.collection.get(key).filter(|_| is_followed) {
                Some(stored) => served.read(&stored).await.map_err(|failure| {
                    about = reference(&stored.value());
                    broke(api::Status::from(failure).message)
                })?,
                None => Value::Null,
            };
            about = reference(&object);
            let uid = fingerprint(object.uid());
            if std::mem::replace(&mut remembered.uid, uid) != uid {
                *remembered = Remembered { uid, pace: std::mem::take(&mut remembered.pace), ..Remembered::default() };
            }
            let reads: Arc<dyn ReadLog> = match self.definition.watches {
                Some(_) => Arc::new(Unwatched),
                None => Arc::new(ReadsOf { reads: self.reads.clone(), reader: key.clone(), tally: tally.clone() }),
            };
            let Self { actor, definition, feeds, manager, .. } = self;
            Reconcile { actor, definition, feeds, served, key, reads, tally, manager }
                .run(turn, object, remembered)
                .await
        };
        let result = Box::pin(attempt).await;
        Finished { result, tally: std::mem::take(&mut tally.lock()), about }
    }

    /// Makes the result known. Returns what the metrics call it, and when to come back.
    async fn conclude(&self, key: &Key, finished: Finished, remembered: &mut Remembered) -> (&'static str, Requeue) {
        let Finished { result, tally, about } = finished;
        let is_busy =
            tally.has_written || tally.may_have_written || matches!(result, Ok(Some(delay)) if delay < PROMPT);
        let generation = about.meta("generation").as_i64().unwrap_or_default();
        if remembered.pace.finish(generation, is_busy) && !about.is_null() {
            let message = format!(
                "{FREE_STREAK} reconciles in a row have each led straight to another, so they are being slowed: \
                 the controller may write something new each time, be fighting another over a field, or requeue too soon"
            );
            remembered.events.record_failure(&self.actor, &about, &Event::warning("Throttled", &message)).await;
        }
        self.metrics.throttled.inc_by((is_busy && remembered.pace.is_slowed()).into());

        let is_conflict = matches!(result, Err(Failure::Conflict(_)));
        remembered.conflicts = if is_conflict { remembered.conflicts.saturating_add(1) } else { 0 };
        let is_terminal = matches!(result, Err(Failure::Terminal(_)));
        let event = match result {
            Ok(delay) => {
                self.report.set(key, None, tally.would_write);
                return delay.map_or(("success", Requeue::never()), |delay| ("requeue_after", Requeue::after(delay)));
            }
            Err(Failure::Error(event) | Failure::Terminal(event)) => event,
            Err(Failure::Conflict(event)) if remembered.conflicts > QUIET_CONFLICTS => event,
            Err(_) => return ("requeue", Requeue::with_backoff_from(CONFLICT_BACKOFF)),
        };
        self.report.set(key, Some(&event.message), tally.would_write);
        if !about.is_null() {
            remembered.events.record_failure(&self.actor, &about, &event).await;
        }
        ("error", if is_terminal { Requeue::never() } else { Requeue::with_backoff().through(self.retries.clone()) })
    }
}

fn workers(definition: &ControllerDefinition) -> Workers {
    let limited = |most| Workers { count: WORKERS.count.min(most as usize), patience: Duration::MAX };
    definition.max_concurrent.map_or(WORKERS, limited)
}

fn reference(object: &Value) -> Value {
    if object.is_null() {
        return Value::Null;
    }
    let mut reference = identity(object);
    ["uid", "generation"].iter().for_each(|key| reference.set_meta(key, object.meta(key).clone()));
    reference
}
