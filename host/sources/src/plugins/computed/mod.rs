//! The backend of a computed resource, whose objects come from its plugin's hooks.
//!
//! - `backend` is what the pipeline calls. It turns each read into a `question`.
//! - `call` runs one hook, and `accept` checks the objects that come back.
//! - `inquiries` keeps what is known of each recent question: its cached `answer`, and for a list, its `mirror`.
//! - `mirror` holds a list as a collection, so that selectors, pages and watches work as they do on stored objects.
//! - `refresh` asks again for a watch, when something among the `dependencies` of its last answer has changed.
//! - `revisions` gives out resource versions.

mod accept;
mod answer;
mod backend;
mod call;
mod dependencies;
mod inquiries;
mod mirror;
mod question;
mod refresh;
mod revisions;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use fairness::KeyedLock;
use tokio::sync::watch;

pub use self::backend::ComputedBackend;
use self::inquiries::Inquiries;
use self::refresh::WatchBudget;
use self::revisions::Revisions;
use super::serving::Hooks;

/// What all the computed resources of one plugin share.
pub struct Computation {
    hooks: Arc<Hooks>,
    /// In monitor mode, a plugin writes nothing.
    is_monitored: bool,
    inquiries: Arc<Inquiries>,
    revisions: Revisions,
    watch_budget: Arc<WatchBudget>,
    /// Counts the calls that have begun, so that the later of two answers can be told.
    calls: AtomicU64,
    /// Counts the writes that have ended. Each outdates every answer that was begun before.
    writes: watch::Sender<u64>,
    /// By object. A request holds the first, and the hook that it calls holds the second, since it may outlive that.
    turns: KeyedLock<String>,
    running_writes: KeyedLock<String>,
}

impl Computation {
    pub fn new(hooks: Arc<Hooks>, is_monitored: bool) -> Arc<Self> {
        let (inquiries, revisions, watch_budget, calls, writes, turns, running_writes) = Default::default();
        Arc::new(Self { hooks, is_monitored, inquiries, revisions, watch_budget, calls, writes, turns, running_writes })
    }
}
