//! Reconciles every object once, one after another, with no queue: for a dry run, and for an author's tests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use api::limits::REQUESTED_KEYS;
use api::plugin::{ControllerState, ControllerStatus};
use model::CatalogSource;

use super::Key;
use super::mapper::key_of;
use super::memory::Memory;
use super::reconcile::Failure;
use super::report::Report;
use super::runner::Runner;
use crate::plugins::acting::{Actor, Mode};
use crate::plugins::serving::LoadedPlugin;

/// For all of a plugin's controllers. It is well within the time that a request may take.
const PREVIEW_TIME: Duration = Duration::from_secs(8);

/// How a reconcile ended.
#[derive(Clone, Default)]
pub struct Verdict {
    pub error: Option<String>,
    pub requeue_after: Option<Duration>,
}

/// A requeue as soon as this is carried out in the next round.
const PROMPT_REQUEUE: Duration = Duration::from_secs(1);

type Verdicts = BTreeMap<Key, Verdict>;

/// A plugin's controllers, which run only when they are asked to.
pub struct Rehearsal(Vec<Rehearsed>);

struct Rehearsed {
    runner: Arc<Runner>,
    memory: Arc<Memory>,
    /// Each key's last verdict. None before the first round.
    verdicts: tokio::sync::Mutex<Option<Verdicts>>,
}

impl Rehearsed {
    /// A controller with `watches` reconciles only what it asks for, and what it has not finished with. The changes
    /// that it has failed on get verdicts too.
    async fn due(&self, earlier: &mut Option<Verdicts>) -> (BTreeSet<Key>, Verdicts) {
        let Some(mapper) = self.runner.mapper() else {
            *earlier = None;
            return (self.runner.feeds.subjects(), Verdicts::new());
        };
        let is_open = |own: &Verdict| own.error.is_some() || own.requeue_after.is_some_and(|own| own <= PROMPT_REQUEUE);
        let mut keys: BTreeSet<Key> =
            earlier.iter().flatten().filter(|own| is_open(own.1)).map(|own| own.0.clone()).collect();
        let sink = &mut |requests: Vec<_>| {
            keys.extend(requests.iter().map(key_of));
            if keys.len() > REQUESTED_KEYS {
                Err(format!("it asks for over {REQUESTED_KEYS} reconciles"))
            } else {
                Ok(())
            }
        };
        if earlier.is_none() {
            mapper.start(sink).await;
        }
        let failed = mapper.deliver(sink).await;
        self.runner.feeds.changes.mark(failed.iter().map(|(watched, (cause, _))| (watched.clone(), *cause)));
        let failure =
            |(watched, (_, problem))| (mapper.label(&watched), Verdict { error: Some(problem), requeue_after: None });
        (keys, failed.into_iter().map(failure).collect())
    }

    async fn round(&self) -> Verdicts {
        let Self { runner, memory, verdicts } = self;
        for feed in runner.feeds.all() {
            runner.feeds.load(&feed).await;
        }
        runner.report.set_obstacles(&runner.feeds);
        let mut verdicts = verdicts.lock().await;
        let (keys, mut of_changes) = self.due(&mut verdicts).await;
        let verdicts = verdicts.get_or_insert_default();
        for key in keys {
            let Ok(served) = runner.feeds.subject(&key) else { continue };
            let mut remembered = memory.take(&key);
            let exists = served.resource.collection.get(&key).is_some();
            let finished = runner.reconcile(&served, &key, &mut remembered).await;
            let (error, requeue_after) = match finished.result {
                Ok(requeue_after) => (None, requeue_after),
                Err(Failure::Outdated) => (None, None),
                Err(Failure::Conflict(event) | Failure::Error(event) | Failure::Terminal(event)) => {
                    (Some(event.message), None)
                }
            };
            runner.report.set(&key, error.as_deref(), finished.tally.would_write);
            if exists || error.is_some() {
                memory.put(key.clone(), remembered);
            }
            verdicts.insert(key, Verdict { error, requeue_after });
        }
        of_changes.extend(verdicts.clone());
        of_changes
    }
}

impl Rehearsal {
    /// Their writes are real.
    pub fn live(plugin: &LoadedPlugin, catalogs: Arc<dyn CatalogSource>) -> Self {
        Self::new(plugin, catalogs, Mode::Live)
    }

    fn new(plugin: &LoadedPlugin, catalogs: Arc<dyn CatalogSource>, mode: Mode) -> Self {
        let actor = Actor::new(&plugin.hooks, catalogs, mode, None);
        let runners = plugin.hooks.manifest.controllers.iter().filter_map(|definition| {
            let memory = Arc::<Memory>::default();
            let report = Report::new(&definition.name, ControllerState::Monitoring, None);
            let runner = Runner::new(actor.clone()?, definition, memory.clone(), Arc::default(), report);
            Some(Rehearsed { runner, memory, verdicts: tokio::sync::Mutex::default() })
        });
        Self(runners.collect())
    }

    /// Returns each object's verdict, by its collection's name and its key.
    pub async fn round(&self) -> BTreeMap<(String, String), Verdict> {
        let mut verdicts = BTreeMap::<_, Verdict>::new();
        for rehearsed in &self.0 {
            for (key, Verdict { error, requeue_after }) in rehearsed.round().await {
                let Ok(served) = rehearsed.runner.feeds.subject(&key) else { continue };
                let verdict =
                    verdicts.entry((served.resource.collection.name.to_string(), key.to_string())).or_default();
                verdict.error = verdict.error.take().or(error);
                verdict.requeue_after = verdict.requeue_after.into_iter().chain(requeue_after).min();
            }
        }
        verdicts
    }
}

/// What a candidate's controllers would write.
pub async fn preview(candidate: &LoadedPlugin, catalogs: Arc<dyn CatalogSource>) -> Vec<ControllerStatus> {
    let rehearsal = Arc::new(Rehearsal::new(candidate, catalogs, Mode::Preview));
    let round = rehearsal.clone();
    let round = fairness::background().spawn(async move { drop(round.round().await) });
    let is_whole = tokio::time::timeout(PREVIEW_TIME, tokio_util::task::AbortOnDropHandle::new(round)).await.is_ok();
    let mut statuses: Vec<_> = rehearsal.0.iter().map(|own| own.runner.report.status()).collect();
    for status in statuses.iter_mut().filter(|status| !is_whole && status.message.is_empty()) {
        status.message = format!("not every object was tried within {PREVIEW_TIME:?}: monitor mode tries them all");
    }
    statuses
}
