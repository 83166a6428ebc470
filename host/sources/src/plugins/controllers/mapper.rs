//! Tells a controller with `watches` of changes, in batches, and queues what it asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use api::Json;
use api::limits::{MIB, REQUESTED_KEYS};
use api::manifest::ControllerDefinition;
use api::plugin::requests::ReconcileRequest;
use controllers::WorkQueue;
use fairness::Tenant;
use model::Served;
use parking_lot::Mutex;
use runtime::Change;
use serde_json::{Value, json};
use store::cache::{Object, object_key};
use tokio::time::Instant;

use super::changes::{Cause, Step, Watched};
use super::feeds::{Feeds, Role};
use super::reads::Unwatched;
use super::report::Report;
use super::{Key, split_key};
use crate::plugins::acting::{Actor, Calls, Mode, Tally};
use crate::plugins::serving::encode;

const BATCH_CHANGES: usize = 100;
const BATCH_BYTES: usize = MIB / 4;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

pub struct Mapper<'a> {
    pub actor: &'a Arc<Actor>,
    pub definition: &'a ControllerDefinition,
    pub feeds: &'a Feeds,
    pub report: &'a Report,
}

struct Due {
    watched: Watched,
    cause: Cause,
    served: Served,
    step: Step,
}

impl Due {
    fn bytes(&self) -> usize {
        self.step.iter().flatten().map(|object| object.json.len()).sum()
    }

    /// An object that has been made again under the same name is two changes.
    async fn changes(&self) -> Result<Vec<Change>, String> {
        let mut values = [Value::Null, Value::Null];
        for (value, object) in values.iter_mut().zip(&self.step) {
            let Some(object) = object else { continue };
            *value = self.served.read(object).await.map_err(|failure| api::Status::from(failure).message)?;
        }
        let is_another = self.step.iter().all(Option::is_some) && values[0].uid() != values[1].uid();
        let [old, new] = values.each_ref().map(encode);
        let change = |old: Option<String>, new| {
            let is_initial = self.cause == Cause::Listed && old.is_none();
            Change { watch: self.watched.0 as u32, old, new, is_initial }
        };
        Ok(if is_another { vec![change(old, None), change(None, new)] } else { vec![change(old, new)] })
    }
}

/// Takes the requests of one call, or says why it cannot.
pub type Sink<'a> = &'a mut (dyn FnMut(Vec<ReconcileRequest>) -> Result<(), String> + Send);

pub fn key_of(request: &ReconcileRequest) -> Key {
    object_key(&request.namespace, &request.name).into()
}

impl Mapper<'_> {
    /// Runs until it is dropped. A change that fails holds up no other.
    pub async fn run(&self, queue: &WorkQueue<Key>) {
        let delayed = Mutex::new(BTreeSet::<(Instant, Key)>::new());
        let sink = &mut |requests: Vec<ReconcileRequest>| {
            let mut delayed = delayed.lock();
            let held = queue.keys() + delayed.len() + requests.len();
            if !requests.is_empty() && held > REQUESTED_KEYS + self.feeds.subject_count() {
                return Err(format!("it has asked for {REQUESTED_KEYS} more reconciles than there are objects"));
            }
            delayed.extend(requests.iter().map(|request| (Instant::now() + request.after, key_of(request))));
            while delayed.first().is_some_and(|(at, _)| *at <= Instant::now()) {
                delayed.pop_first().into_iter().for_each(|(_, key)| queue.add(split_key(&key).0, key.clone()));
            }
            Ok(())
        };
        let mut has_started = false;
        let mut failed = BTreeMap::new();
        let mut backoff = FIRST_RETRY;
        let mut retry_at = Some(Instant::now());
        loop {
            if retry_at.take_if(|at| *at <= Instant::now()).is_some() {
                has_started = has_started || self.start(sink).await;
                self.feeds.changes.mark(std::mem::take(&mut failed));
            }
            failed.extend(self.deliver(sink).await.into_iter().map(|(watched, (cause, _))| (watched, cause)));
            if has_started && failed.is_empty() {
                backoff = FIRST_RETRY;
            } else if retry_at.is_none() {
                retry_at = Some(Instant::now() + backoff);
                backoff = LONGEST_RETRY.min(2 * backoff);
            }
            let next = delayed.lock().first().map(|(at, _)| *at).into_iter().chain(retry_at).min();
            let _ = tokio::time::timeout(
                next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now())),
                self.feeds.changes.added.notified(),
            )
            .await;
            let _ = sink(Vec::new());
        }
    }

    /// Returns whether the plugin has taken it well.
    pub async fn start(&self, sink: Sink<'_>) -> bool {
        let result = self.call(None, sink).await;
        self.report.set(&"the start".into(), result.as_ref().err().map(String::as_str), Vec::new());
        result.is_ok()
    }

    /// Tells of all that is due. Returns what could not be told, and why.
    pub async fn deliver(&self, sink: Sink<'_>) -> BTreeMap<Watched, (Cause, String)> {
        let mut failed = BTreeMap::new();
        let mut all =
            self.feeds.changes.take().into_iter().filter_map(|(watched, cause)| self.due(watched, cause)).peekable();
        while all.peek().is_some() {
            let mut bytes = 0;
            let next = std::iter::from_fn(|| all.next_if(|_| bytes < BATCH_BYTES).inspect(|due| bytes += due.bytes()));
            let batch: Vec<Due> = next.take(BATCH_CHANGES).collect();
            // One that fails is halved, until the change at fault stands alone.
            let mut parts = vec![batch.as_slice()];
            while let Some(part) = parts.pop() {
                match (self.tell(part, sink).await, part) {
                    (Ok(()), _) => part.iter().for_each(|due| self.confirm(due)),
                    (Err(problem), [due]) => {
                        self.report.set(&self.label(&due.watched), Some(&problem), Vec::new());
                        failed.insert(due.watched.clone(), (due.cause, problem));
                    }
                    (Err(_), _) => parts.extend(part.rchunks(part.len().div_ceil(2))),
                }
            }
        }
        failed
    }

    /// If its resource is not served, the feed lists it again when it is.
    fn due(&self, watched: Watched, cause: Cause) -> Option<Due> {
        let served = self.feeds.source(Role::Watched(watched.0), split_key(&watched.1).0).ok();
        let latest = served.as_ref().map(|served| served.resource.collection.get(&watched.1));
        let step = latest.and_then(|latest| self.feeds.changes.step(&watched, cause, latest));
        if step.is_none() {
            self.report.set(&self.label(&watched), None, Vec::new());
        }
        Some(Due { watched, cause, served: served?, step: step? })
    }

    pub fn label(&self, (watch, key): &Watched) -> Key {
        format!("a change to {} {key}", self.definition.watched()[*watch]).into()
    }

    fn confirm(&self, due: &Due) {
        self.feeds.changes.confirm(&due.watched, due.step[1].clone());
        self.report.set(&self.label(&due.watched), None, Vec::new());
    }

    async fn tell(&self, batch: &[Due], sink: Sink<'_>) -> Result<(), String> {
        let mut changes = Vec::new();
        for same in batch.chunk_by(|left, right| left.served.id() == right.served.id()) {
            // This converts them all in one call. What fails is reported below.
            let objects: Vec<Arc<Object>> = same.iter().filter_map(|due| due.step[1].clone()).collect();
            let _ = same[0].served.views(&objects).await;
            for due in same {
                changes.append(&mut due.changes().await?);
            }
        }
        self.call(Some(&changes), sink).await
    }

    /// With no changes, it says that the controller is starting.
    async fn call(&self, changes: Option<&[Change]>, sink: Sink<'_>) -> Result<(), String> {
        let hooks = &self.actor.hooks;
        let began = std::time::Instant::now();
        let facts = json!({
            "controller": self.definition.name, "time": api::time::now(), "dryRun": self.actor.mode != Mode::Live,
            "starting": changes.is_none(),
        });
        let tally = Arc::new(Mutex::new(Tally::default()));
        let calls = Arc::new(Calls { actor: self.actor.clone(), tally: tally.clone(), reads: Arc::new(Unwatched) });
        let reply = async {
            let turn = hooks.plugin.controller_turn(Tenant::new("", "")).await?;
            let mut instance = hooks.plugin.for_controller(turn, Arc::new(self.actor.reader(None)), calls).await?;
            instance.requests(&facts.to_string(), changes.unwrap_or_default()).await
        };
        let reply = reply.await.map_err(|fault| {
            hooks.faulted("watches", &fault, began);
            format!("the plugin {fault}")
        })?;
        hooks.metrics.call("watches", if reply.is_ok() { "ok" } else { "error" }, began.elapsed());
        tally.lock().exceeded.take().map_or(Ok(()), Err)?;
        sink(ReconcileRequest::parse_all(&reply?).map_err(|problem| format!("the reply {problem}"))?)
    }
}
