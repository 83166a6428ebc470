//! Takes a plugin's spec to `status.active`, or finds why it cannot be served.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use api::Result;
use api::manifest::Grant;
use api::plugin::{Plugin, PluginSpec, ReviewReport, reason};
use controllers::Requeue;
use futures::FutureExt;
use model::{ActivationHook, CatalogSource};
use parking_lot::Mutex;
use store::cache::Scope;

use super::check::{Checker, LoadFailure};
use crate::name_lock::NameLock;
use crate::plugins::serving::LoadedPlugin;
use crate::stored_data;

/// A registry may come back, or a parent cluster give up a group, with no change here.
const FIRST_RETRY: Duration = Duration::from_secs(15);
/// Objects that are written during a check are checked too, in rounds, until one is this quick.
const QUICK_ROUND: Duration = Duration::from_millis(100);
const ROUNDS: usize = 10;

/// Why a spec is not served, as its `Ready` condition says it, and when to try again.
pub struct Refusal {
    pub reason: &'static str,
    pub message: String,
    pub retry: Requeue,
}

impl Refusal {
    /// One that may pass with no change here.
    pub(super) fn for_now(reason: &'static str, message: String) -> Self {
        Self { reason, message, retry: Requeue::with_backoff_from(FIRST_RETRY) }
    }

    pub(super) fn of_grants(missing: &[Grant]) -> Option<Self> {
        let asks: Vec<String> =
            missing.iter().map(|grant| format!("it asks to {}: add that to spec.grants", grant.describe())).collect();
        (!asks.is_empty()).then(|| Self {
            reason: reason::GRANTS_MISSING,
            message: asks.join("; "),
            retry: Requeue::never(),
        })
    }
}

/// A plugin that has passed every check. No other can take its names while this lives.
pub struct Accepted<'a> {
    pub candidate: Arc<LoadedPlugin>,
    /// It is served all the same, and is not ready.
    pub revoked_grants: Option<Refusal>,
    /// What `spec.force` has overridden.
    pub data_problems: Vec<String>,
    pub lock: tokio::sync::MutexGuard<'a, ()>,
}

/// How far the rounds of a check have got.
#[derive(Default)]
struct Progress {
    since: store::Revision,
    /// The first data problems that `spec.force` overrode.
    forced: Vec<String>,
}

pub struct Activator {
    pub(super) checker: Checker,
    catalogs: Arc<dyn CatalogSource>,
    name_lock: NameLock,
    pub(super) hooks: Vec<Arc<dyn ActivationHook>>,
    /// The digest that each refused plugin's URL gave, by uid and generation, so that a retry downloads nothing.
    downloaded: Mutex<HashMap<String, (i64, String)>>,
}

impl Activator {
    pub fn new(
        checker: Checker,
        catalogs: Arc<dyn CatalogSource>,
        name_lock: NameLock,
        hooks: Vec<Arc<dyn ActivationHook>>,
    ) -> Self {
        Self { checker, catalogs, name_lock, hooks, downloaded: Mutex::default() }
    }

    /// A URL with no digest stays pinned to what it first gave.
    fn pinned_spec(&self, plugin: &Plugin) -> PluginSpec {
        let mut spec = plugin.spec.clone();
        let active = plugin.status.active.as_ref().filter(|active| active.spec.source.url == spec.source.url);
        let downloaded = self.downloaded.lock().remove(&plugin.metadata.uid);
        let downloaded = downloaded.filter(|(generation, _)| *generation == plugin.metadata.generation);
        if spec.digest.is_empty() {
            spec.digest =
                active.map(|active| active.digest.clone()).or(downloaded.map(|(_, digest)| digest)).unwrap_or_default();
        }
        spec
    }

    pub(super) async fn accept(&self, plugin: &Plugin) -> Result<Result<Accepted<'_>, Refusal>> {
        let (digest, outcome) = match self.checker.load(plugin.name(), &self.pinned_spec(plugin)).await {
            Ok(candidate) => (candidate.digest.clone(), self.check(plugin, candidate).await),
            Err(LoadFailure { reason, message }) => {
                let mut refusal = Refusal::for_now(reason, message);
                if reason == reason::NOT_TRUSTED {
                    refusal.retry = refusal.retry.or_when(self.checker.loader.next_trust_change());
                }
                return Ok(Err(refusal));
            }
        };
        if !matches!(outcome, Ok(Ok(_))) {
            self.downloaded.lock().insert(plugin.metadata.uid.clone(), (plugin.metadata.generation, digest));
        }
        outcome
    }

    /// Only the last round holds the lock, so that a long check keeps no other plugin or CRD waiting.
    async fn check(&self, plugin: &Plugin, candidate: Arc<LoadedPlugin>) -> Result<Result<Accepted<'_>, Refusal>> {
        let storage = &self.checker.storage;
        // Served like that, it would refuse every write that it is asked about.
        let is_new_code = plugin.status.active.as_ref().is_none_or(|active| active.digest != candidate.digest);
        if let Some(message) =
            self.checker.unreadable(&self.catalogs.current(), &candidate).await?.filter(|_| is_new_code)
        {
            return Ok(Err(Refusal::for_now(reason::CANNOT_READ, message)));
        }
        let mut progress = Progress::default();
        for _ in 0..ROUNDS {
            let began = Instant::now();
            if let Err(refusal) = self.round(plugin, &candidate, &mut progress).await? {
                return Ok(Err(refusal));
            }
            if began.elapsed() < QUICK_ROUND {
                break;
            }
        }
        let lock = self.name_lock.lock().await;
        for hook in self.hooks.iter().filter(|_| !candidate.resources.is_empty()) {
            hook.before_claim().await?;
        }
        storage.barrier().await?;
        let revoked_grants = match self.round(plugin, &candidate, &mut progress).await? {
            Ok(revoked_grants) => revoked_grants,
            Err(refusal) => return Ok(Err(refusal)),
        };
        for resource in candidate.resources.iter().filter(|resource| resource.is_stored()) {
            stored_data::record(storage, resource, resource.collection.is_empty()).await?;
        }
        Ok(Ok(Accepted { candidate, revoked_grants, data_problems: progress.forced, lock }))
    }

    /// Checks the candidate against what was written after `since`, and moves that on. If it passes, this says which
    /// of its grants have been revoked.
    async fn round(
        &self,
        plugin: &Plugin,
        candidate: &LoadedPlugin,
        Progress { since, forced }: &mut Progress,
    ) -> Result<Result<Option<Refusal>, Refusal>> {
        let catalog = self.catalogs.current();
        let after = std::mem::replace(since, self.checker.storage.cache.revision());
        let ReviewReport { mut problems, missing_grants, data_problems, .. } =
            self.checker.examine(catalog.clone(), candidate, after).await?;
        problems.extend(self.checker.missing_copy(candidate).await?);
        if !problems.is_empty() {
            let retry = Requeue::with_backoff_from(FIRST_RETRY).or_when(self.catalogs.clone().change_after(catalog));
            return Ok(Err(Refusal { reason: reason::CONFLICT, message: problems.join("; "), retry }));
        }
        // Taking a grant from the code that is running must not hold up the spec's other settings.
        let running = self.checker.loader.running(plugin.name()).filter(|running| running.digest == candidate.digest);
        let is_active = plugin
            .status
            .active
            .as_ref()
            .is_some_and(|active| active.digest == candidate.digest && active.spec.config == candidate.spec.config);
        let is_revocation = is_active
            || running.as_ref().is_some_and(|running| {
                missing_grants.iter().all(|grant| running.hooks.manifest.grants.contains(grant))
            });
        let missing = match Refusal::of_grants(&missing_grants) {
            Some(refusal) if !is_revocation => return Ok(Err(refusal)),
            revoked => revoked,
        };
        if data_problems.is_empty() || plugin.spec.force == candidate.digest {
            if forced.is_empty() {
                *forced = data_problems;
            }
            return Ok(Ok(missing));
        }
        // A check can be costly, so a resource that is written all the time is not checked all the time.
        let mended = candidate.resources.iter().map(|resource| {
            let change = resource.collection.clone().change_in(Scope::default(), *since);
            tokio::time::sleep(FIRST_RETRY).then(|()| change)
        });
        let retry = mended.fold(Requeue::with_backoff_from(FIRST_RETRY), Requeue::or_when);
        Ok(Err(Refusal { reason: reason::STORED_DATA_AT_RISK, message: data_problems.join("; "), retry }))
    }
}
