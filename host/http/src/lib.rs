//! From a socket to the pipeline, and back. A request passes through these modules in order:
//!
//! 1. `listener` accepts the connection.
//! 2. `filters` authenticates, limits and authorizes the request.
//! 3. `dispatch` picks the handler: `resources` for a resource, `routes` for any other path, or another replica.

mod admission_webhook;
mod body;
mod cork;
mod dispatch;
mod executor;
mod filters;
mod flow;
mod listener;
mod local;
mod metrics;
mod peers;
mod reply;
mod resources;
mod routes;

pub use admission_webhook::AdmissionWebhook;
pub use dispatch::Dispatcher;
pub use filters::Filters;
pub use flow::FlowControl;
pub use listener::Listener;
pub use metrics::RequestMetrics;
pub use peers::{PeerClient, PeerProxy};
pub use resources::ResourceHandlers;
pub use routes::{BACKUP_PATH, BACKUP_RESOURCE_PATH, HealthCheck, Probe, Routes};
