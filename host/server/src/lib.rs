//! The API server. `http/filters.rs` shows a request's way in, and `pipeline/` a write's way to the store.

mod admission;
mod audit;
mod authn;
mod authz;
pub mod backup;
mod builtins;
mod call;
mod catalog;
pub mod client;
mod controllers;
mod files;
mod home;
mod http;
mod metrics;
mod options;
mod parent;
mod pipeline;
pub mod plugins;
pub mod rehearsal;
mod replicas;
mod rest;
mod start;
mod state;
mod storage;
mod strategy;
mod tls;

pub use options::{Options, StorageOptions};
pub use parent::registration::AVAILABLE as AVAILABLE_CONDITION;
pub use start::{Running, start};
pub use tls::install_provider as install_tls_provider;

/// Why the server cannot start, or a command cannot go on. It is shown to the operator as it is.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub String);

impl SetupError {
    fn about(subject: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self(format!("{subject}: {cause}"))
    }
}

impl From<api::Status> for SetupError {
    fn from(status: api::Status) -> Self {
        Self(status.message)
    }
}

/// An error and its causes on one line.
fn causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
