//! The work queue, and the controllers that kube-controller-manager would run for a standalone server.

mod garbage_collector;
mod namespaces;
mod queue;
mod reconciler;
mod role_aggregation;
mod supervisor;

pub use garbage_collector::GarbageCollector;
pub use namespaces::NamespaceDeleter;
pub use queue::{QueueMetrics, Requeue, WorkQueue, Workers};
pub use reconciler::{ObjectController, Reconciler};
pub use role_aggregation::RoleAggregator;
pub use supervisor::Supervisor;
