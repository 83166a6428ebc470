//! A plugin with its grants and its account.

use std::sync::Arc;

use api::limits::MIB;
use api::request::{Action, MASTERS, User};
use api::{Result, Status};
use model::{CatalogSource, RestReply, RestRequest};
use tokio::sync::{OwnedMutexGuard, Semaphore, SemaphorePermit};

use crate::plugins::serving::{Account, Hooks, ReadLog, Reader};

/// One plugin's calls to the API in progress.
const CONCURRENT_CALLS: usize = 64;
/// What the host spends on watching one plugin's reads exactly.
const READ_BUDGET: usize = 32 * MIB;
/// The outcomes that are being carried out: this many small ones, and this much text of the others.
const SMALL_OUTCOMES: usize = 512;
const SMALL_OUTCOME_BYTES: usize = 16 << 10;
const LARGE_OUTCOMES_BYTES: usize = 8 * MIB;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Live,
    /// Writes are only reported. The server says, in a dry run, what each apply would change.
    Monitor,
    /// As `Monitor`, for a plugin that is not installed. The server has neither its schemas nor its account, and is
    /// not asked.
    Preview,
    /// For a computed resource's `get` or `list`, which may not write to the API.
    Read,
    /// For its other hooks.
    Write,
    /// For those, in a dry run. So is each write to the API.
    DryRun,
}

impl Mode {
    pub fn is_backend(self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::DryRun)
    }
}

pub struct Actor {
    pub hooks: Arc<Hooks>,
    pub account: Arc<Account>,
    pub catalogs: Arc<dyn CatalogSource>,
    pub mode: Mode,
    pub read_budget: Arc<Semaphore>,
    small_outcomes: Semaphore,
    large_outcomes: Semaphore,
    calls: Semaphore,
    /// The plugin's next actor waits for this, and so for the last of this one's work.
    _tenure: Option<OwnedMutexGuard<()>>,
}

/// Such as `create deployments.apps default/web`.
pub fn describe(action: &Action) -> String {
    let resource = api::manifest::Grant::new(&action.group, &action.full_resource(), &[]);
    let key = store::cache::object_key(&action.namespace, &action.name);
    format!("{} {resource} {}", action.verb, key.trim_end_matches('/')).trim_end().into()
}

impl Actor {
    /// None if the plugin has no account.
    pub fn new(
        hooks: &Arc<Hooks>,
        catalogs: Arc<dyn CatalogSource>,
        mode: Mode,
        tenure: Option<OwnedMutexGuard<()>>,
    ) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            account: hooks.account.clone()?,
            hooks: hooks.clone(),
            catalogs,
            mode,
            read_budget: Arc::new(Semaphore::new(READ_BUDGET)),
            small_outcomes: Semaphore::new(SMALL_OUTCOMES),
            large_outcomes: Semaphore::new(LARGE_OUTCOMES_BYTES),
            calls: Semaphore::new(CONCURRENT_CALLS),
            _tenure: tenure,
        }))
    }

    pub fn reader(&self, log: Option<Arc<dyn ReadLog>>) -> Reader {
        Reader { log, ..self.hooks.reader(self.catalogs.current()) }
    }

    /// Waits for room to hold an outcome while it is carried out.
    pub async fn admit_outcome(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        match bytes {
            ..=SMALL_OUTCOME_BYTES => self.small_outcomes.acquire().await.ok(),
            _ => self.large_outcomes.acquire_many(bytes.min(LARGE_OUTCOMES_BYTES) as u32).await.ok(),
        }
    }

    pub fn require_grant(&self, action: &Action) -> Result<()> {
        if self.hooks.grants.allow(action) {
            return Ok(());
        }
        Err(action.refusal(
            &self.account.user,
            "no grant of the plugin covers that (it must ask with `may`, or in Go with an RBAC marker)",
        ))
    }

    /// The caller has checked the grants.
    pub async fn send(&self, group: &str, request: RestRequest) -> Result<RestReply> {
        let _permit = self.calls.acquire().await.map_err(Status::internal)?;
        let mut user = self.account.user.clone();
        if self.mode == Mode::Preview && request.method == "GET" {
            // This server knows nothing of a candidate's grants, which whoever asked for the preview holds themselves.
            user = Arc::new(User::new(&user.name, &[MASTERS]));
        }
        self.account.send_as(&user, &self.catalogs.current(), group, request).await
    }
}
