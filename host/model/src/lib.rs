//! The types and traits that every layer above shares. Nothing here knows of HTTP, Wasmtime or a parent cluster.

mod authorization;
mod backend;
mod catalog;
mod cluster;
mod failure;
mod lifecycle;
mod outage;
mod runtime_config;
mod storage;

pub use authorization::{Authorizer, Decision};
pub use backend::{Backend, ReadOnlyBackend, StoreBackend};
pub use catalog::{
    Absence, Admission, Catalog, CatalogSource, Document, Fields, Filter, Notes, Origin, Outcome, RequestContext,
    Resource, Served, Source, Strategy, StrategyOptions, Target, View, Write, accept_conversion, batches, relabel,
};
pub use cluster::{ActivationHook, Discovered, Namespaces, ObjectKind, Objects, ParentResources, Secrets};
pub use failure::{HookFailure, HookResult};
pub use lifecycle::{Controller, Lifecycle};
pub use outage::Outage;
pub use runtime_config::RuntimeConfig;
pub use storage::{INTERNAL_GROUP, Storage, retry_while_unavailable, to_status};
