//! Tells a controller with `watches` of changes, in batches, and queues what it asks for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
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

pub fn key_of(ReconcileRequest { namespace, name, .. }: &ReconcileRequest) -> Key {
    // Its first slash must be the one after the namespace.
    if name.contains('/') { format!("{namespace}/{name}") } else { object_key(namespace, name) }.into()
}

/// Keys that are to be queued later, each at the earliest time that it has been asked for.
#[derive(Default)]
struct Delayed {
    by_time: BTreeSet<(Instant, Key)>,
    by_key: HashMap<Key, Instant>,
}

impl Delayed {
    fn add(&mut self, key: Key, at: Instant) {
        let known = self.by_key.entry(key.clone()).or_insert(at);
        self.by_time.remove(&(*known, key.clone()));
        *known = at.min(*known);
        self.by_time.insert((*known, key));
    }

    fn next_at(&self) -> Option<Instant> {
        self.by_time.first().map(|(at, _)| *at)
    }

    fn take_due(&mut self) -> Option<Key> {
        self.next_at().filter(|at| *at <= Instant::now())?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}

impl Mapper<'_> {
    /// Runs until it is dropped. A change that fails holds up no other.
    pub async fn run(&self, queue: &WorkQueue<Key>) {
        let delayed = Mutex::new(Delayed::default());
        let enqueue = |key: Key| queue.add(split_key(&key).0, key.clone());
        let sink = &mut |requests: Vec<ReconcileRequest>| {
            let mut delayed = delayed.lock();
            let held = queue.keys() + delayed.by_key.len() + requests.len();
            if !requests.is_empty() && held > REQUESTED_KEYS + self.feeds.subject_count() {
                return Err(format!("it has asked for {REQUESTED_KEYS} more reconciles than there are objects"));
            }
            for request in &requests {
                match request.after {
                    Duration::ZERO => enqueue(key_of(request)),
                    delay => delayed.add(key_of(request), Instant::now() + delay),
                }
            }
            Ok(())
        };
        let mut has_started = false;
        let mut failed = BTreeMap::new();
        let mut backoff = FIRST_RETRY;
        let mut retry_at = Some(Instant::now());
        loop {
            let mut retried = BTreeMap::new();
            if retry_at.take_if(|at| *at <= Instant::now()).is_some() {
                has_started = has_started || self.start(sink).await;
                retried = std::mem::take(&mut failed);
                self.feeds.changes.mark(retried.clone());
            }
            for (watched, (cause, _)) in self.deliver(sink).await {
                // A new failure may pass soon, however long the others have lasted.
                if !retried.contains_key(&watched) && !failed.contains_key(&watched) {
                    backoff = FIRST_RETRY;
                    retry_at = retry_at.map(|at| at.min(Instant::now() + FIRST_RETRY));
                }
                failed.insert(watched, cause);
            }
            if retry_at.is_none() && !(has_started && failed.is_empty()) {
                retry_at = Some(Instant::now() + backoff);
                backoff = LONGEST_RETRY.min(2 * backoff);
            }
            let next = delayed.lock().next_at().into_iter().chain(retry_at).min();
            let pause = next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            let _ = tokio::time::timeout(pause, self.feeds.changes.added.notified()).await;
            std::iter::from_fn(|| delayed.lock().take_due()).for_each(enqueue);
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
            let mut instance = hooks
                .plugin
                .for_controller(turn, Arc::new(self.actor.reader(Some(Arc::new(Unwatched)))), calls)
                .await?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_key_that_is_delayed_again_comes_once_and_at_its_earliest() {
        let mut delayed = Delayed::default();
        [3, 1, 2]
            .into_iter()
            .for_each(|seconds| delayed.add("a".into(), Instant::now() + Duration::from_secs(seconds)));
        assert_eq!(delayed.take_due(), None);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!((delayed.take_due(), delayed.next_at()), (Some("a".into()), None));
    }

    #[test]
    fn a_key_gives_back_its_namespace_and_name() {
        for parts in [("", ""), ("", "a"), ("", "a/b"), ("a", ""), ("a", "b/c")] {
            let request = ReconcileRequest { namespace: parts.0.into(), name: parts.1.into(), after: Duration::ZERO };
            assert_eq!(split_key(&key_of(&request)), parts);
        }
    }
}
