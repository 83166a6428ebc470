//! The steps of admission. `app` puts them in order: [`NamespaceLifecycle`], [`PluginAdmissions`], then [`Webhooks`].

mod endpoint;
mod lifecycle;
pub mod matching;
mod plugins;
mod review;
mod webhooks;

pub use endpoint::Endpoint;
pub use lifecycle::NamespaceLifecycle;
pub use plugins::PluginAdmissions;
pub use webhooks::{Webhooks, compile_condition};
