//! The types and traits that every layer above shares. Nothing here uses HTTP or Wasmtime.

mod authorization;
mod backend;
mod catalog;
mod cluster;
mod failure;
mod fence;
mod guards;
mod lifecycle;
mod outage;
mod rest;
mod runtime_config;
mod storage;

pub use authorization::{Authorizer, Decision};
pub use backend::{ReadOnlyBackend, StoreBackend};
pub use catalog::{
    Absence, Admission, Anchor, Attributes, Backend, Catalog, CatalogSource, Contents, Document, Fields, FixedCatalog,
    Notes, Origin, Refresher, RequestContext, Resource, Selector, Served, Source, Strategy, StrategyOptions,
    SubresourceResult, Target, View, accept_conversion, batches, set_api_version,
};
pub use cluster::{
    ActivationHook, Discovered, Namespaces, ObjectKind, Objects, OtherServer, ParentAccount, ParentResources, Secrets,
};
pub use failure::{HookFailure, HookResult};
pub use fence::{Fence, Fences, fenced};
pub use guards::{GuardQueues, Guards};
pub use lifecycle::{Controller, Lifecycle};
pub use outage::Outage;
pub use rest::{RestReply, RestRequest, RestServer};
pub use runtime_config::RuntimeConfig;
pub use storage::{INTERNAL_GROUP, Storage, is_full, retry_while_unavailable, to_status};
