//! A plugin with its grants, its allowed hosts and its account.

use std::sync::Arc;
use std::time::Duration;

use api::request::Action;
use api::{Result, Status};
use model::{CatalogSource, RestReply, RestRequest};
use tokio::sync::{OwnedMutexGuard, Semaphore};
use transport::AllowedHosts;

use crate::plugins::serving::{Account, Hooks, LoadedPlugin, ReadLog, Reader};

/// One plugin's calls to the API in progress.
const CONCURRENT_CALLS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Live,
    /// Writes are only reported. The server says, in a dry run, what each apply would change.
    Monitor,
    /// As `Monitor`, for a plugin that is not installed. The server has neither its schemas nor its account, and is
    /// not asked.
    Preview,
}

pub struct Actor {
    pub hooks: Arc<Hooks>,
    pub account: Arc<Account>,
    pub catalogs: Arc<dyn CatalogSource>,
    pub mode: Mode,
    pub(super) hosts: AllowedHosts,
    pub(super) http_timeout: Duration,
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
    /// None if the plugin has no controllers.
    pub fn new(
        plugin: &LoadedPlugin,
        allowed_hosts: &[String],
        catalogs: Arc<dyn CatalogSource>,
        mode: Mode,
        tenure: Option<OwnedMutexGuard<()>>,
    ) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            account: plugin.hooks.account.clone()?,
            hooks: plugin.hooks.clone(),
            catalogs,
            mode,
            hosts: AllowedHosts::new(allowed_hosts),
            http_timeout: plugin.spec.limits.http_timeout(),
            calls: Semaphore::new(CONCURRENT_CALLS),
            _tenure: tenure,
        }))
    }

    pub fn reader(&self, log: Option<Arc<dyn ReadLog>>) -> Reader {
        Reader { log, ..self.hooks.reader(self.catalogs.current()) }
    }

    pub fn require_grant(&self, action: &Action) -> Result<()> {
        if self.hooks.grants.allow(action) {
            return Ok(());
        }
        Err(action.refusal(&self.account.user, "no grant of the plugin covers that"))
    }

    /// The caller has checked the grants.
    pub async fn send(&self, group: &str, request: RestRequest) -> Result<RestReply> {
        let _permit = self.calls.acquire().await.map_err(Status::internal)?;
        self.account.send(&self.catalogs.current(), group, request).await
    }
}
