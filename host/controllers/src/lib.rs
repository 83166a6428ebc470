//! The work queue, and the controllers that kube-controller-manager would run for a standalone server.

mod garbage_collector;
mod namespaces;
mod queue;
mod role_aggregation;

pub use garbage_collector::GarbageCollector;
pub use namespaces::NamespaceDeleter;
pub use queue::{Reconciler, RequeueAfter, WorkQueue};
pub use role_aggregation::RoleAggregator;
