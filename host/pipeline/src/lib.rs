//! Get, list, watch, create, update and delete, for any resource. It knows nothing of HTTP.
//!
//! A create or an update takes these steps, each in a file of its own:
//!
//! 1. `create.rs` or `update.rs` reads the stored object, and starts again if another write gets in first, to the
//!    object or to one of its guards.
//! 2. `change.rs` applies an update's patch, `conform.rs` prunes and defaults, and `ownership.rs` records field managers.
//! 3. `admit.rs` runs mutating admission, the strategy's `prepare`, validation, and validating admission.
//! 4. `commit.rs` converts the object to its storage version, and hands it to the resource's backend.
//!
//! `delete.rs` runs admission by itself, and commits only an object that finalizers or a grace period hold.
//! `follow_ups.rs` makes the other writes that a hook asks for.

mod admission_chain;
mod admit;
mod change;
mod commit;
mod conform;
mod create;
mod delete;
mod follow_ups;
mod ownership;
mod read;
pub mod scale;
mod update;
mod watch;

use std::sync::Arc;

use model::{Admission, Authorizer, Catalog, CatalogSource, GuardQueues, RequestContext};

use self::admission_chain::AdmissionChain;
pub use self::change::Change;
pub use self::commit::Written;
pub use self::create::store_unchecked;
pub use self::delete::Deleted;
pub use self::ownership::internal_write_options;
pub use self::read::{Listed, get, list};
pub use self::update::rewrite;
pub use self::watch::{Watch, WatchEvent};

pub struct Pipeline {
    catalogs: Arc<dyn CatalogSource>,
    admission: AdmissionChain,
    /// An update that turns out to create its object needs that permission too.
    authorizer: Arc<dyn Authorizer>,
    guard_queues: GuardQueues,
}

impl Pipeline {
    /// The `admission` steps run in the order given.
    pub fn new(
        catalogs: Arc<dyn CatalogSource>,
        admission: Vec<Arc<dyn Admission>>,
        authorizer: Arc<dyn Authorizer>,
    ) -> Self {
        Self { catalogs, admission: AdmissionChain(admission), authorizer, guard_queues: GuardQueues::default() }
    }

    /// What is served now.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalogs.current()
    }

    pub fn catalogs(&self) -> &Arc<dyn CatalogSource> {
        &self.catalogs
    }

    /// A context for the server's writes to its own objects.
    pub fn internal_context(&self) -> RequestContext {
        RequestContext::internal(self.catalog())
    }
}
