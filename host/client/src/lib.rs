//! The client of another API server, for the command line and for the parent cluster. It is the only crate that
//! imports `kube`.

mod client;
mod kubeconfig;
mod paths;
mod reflector;
mod reviews;
mod service;
mod ttl_cache;

pub use client::Client;
pub use hyper::Request;
pub use paths::{collection_path, escape, object_path};
pub use reflector::{Connectivity, Reflector, Selection};
pub use reqwest::Method;
pub use reviews::{access_review_spec, parent_failure};
pub use service::Retries;
pub use ttl_cache::TtlCache;
