//! The steps of admission. `app` puts them in order: [`NamespaceLifecycle`], [`Policies`], then [`Webhooks`].

mod endpoint;
mod lifecycle;
pub mod matching;
mod policies;
mod webhooks;

pub use endpoint::Endpoint;
pub use lifecycle::NamespaceLifecycle;
pub use policies::Policies;
pub use webhooks::{Webhooks, compile_condition};
