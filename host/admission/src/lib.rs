//! The steps of admission. `app` puts them in order: [`NamespaceLifecycle`], [`PluginAdmissions`], [`Policies`] and [`Webhooks`].

mod endpoint;
pub mod expressions;
mod lifecycle;
pub mod matching;
mod plugins;
mod policies;
mod review;
mod webhooks;

pub use endpoint::Endpoint;
pub use lifecycle::NamespaceLifecycle;
pub use plugins::PluginAdmissions;
pub use policies::{BINDINGS, POLICIES, Policies, PolicySources};
pub use webhooks::Webhooks;
