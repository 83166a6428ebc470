//! What every request and controller shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use store::cache::Collection;
use tokio_util::sync::CancellationToken;

use crate::admission::Webhooks;
use crate::audit::AuditLog;
use crate::authn::Authenticator;
use crate::authz::Rbac;
use crate::catalog::{Catalog, Registry};
use crate::http::FlowControl;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::parent::Parent;
use crate::plugins::Loader;
use crate::replicas::forward::Peering;
use crate::storage::Storage;
use crate::tls::Certificates;

pub struct Server {
    pub options: Options,
    /// Names this replica.
    pub identity: String,
    pub storage: Storage,
    pub registry: Registry,
    pub plugins: Loader,
    pub authenticator: Authenticator,
    pub rbac: Rbac,
    pub webhooks: Webhooks,
    pub audit: Option<AuditLog>,
    pub flow: FlowControl,
    pub metrics: Arc<Metrics>,
    pub certificates: Arc<Certificates>,
    /// Set if requests may be forwarded to other replicas.
    pub peering: Option<Peering>,
    /// Set in aggregated mode.
    pub parent: Option<Arc<Parent>>,
    /// Our own, or a mirror of the parent's.
    pub namespaces: Arc<Collection>,
    pub leases: Arc<Collection>,
    /// Held while a plugin or a CRD claims a resource, so that two never claim the same one.
    pub claims: tokio::sync::Mutex<()>,
    pub lifecycle: Arc<Lifecycle>,
}

impl Server {
    /// What is served now.
    pub fn catalog(self: &Arc<Self>) -> Arc<Catalog> {
        self.registry.current(self)
    }
}

#[derive(Default)]
pub struct Lifecycle {
    /// The built-in objects and the plugins of the command line are in place.
    pub started: AtomicBool,
    /// We report unready, and still serve.
    pub draining: CancellationToken,
    /// Watches end, and connections close once their requests have.
    pub stopping: CancellationToken,
}

impl Lifecycle {
    pub fn has_started(&self) -> bool {
        self.started.load(Ordering::Acquire)
    }

    /// Runs `task` in the background until the server stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }
}

/// Logs when something goes away and when it comes back, not at every failure between.
pub struct Outage {
    what: &'static str,
    is_down: AtomicBool,
}

impl Outage {
    pub const fn of(what: &'static str) -> Self {
        Self { what, is_down: AtomicBool::new(false) }
    }

    pub fn note<T>(&self, outcome: &Result<T, impl std::fmt::Display>) {
        let is_down = outcome.is_err();
        if self.is_down.load(Ordering::Relaxed) != is_down && self.is_down.swap(is_down, Ordering::Relaxed) != is_down {
            match outcome {
                Ok(_) => tracing::info!("{} is working again", self.what),
                Err(error) => tracing::warn!(cause = error.to_string(), "{} is not working; trying again", self.what),
            }
        }
    }
}
