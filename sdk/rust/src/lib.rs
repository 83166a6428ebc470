//! Write a Kubernetes API, an admission policy or a [`Controller`] as a wasm-apiserver plugin.
//!
//! A resource is a struct: its schema and descriptions come from the type and its doc comments. Its rules are the
//! methods of [`Resource`].
//!
//! ```
//! use wasm_apiserver_sdk::prelude::*;
//!
//! /// A thing with a size.
//! #[derive(Serialize, Deserialize, JsonSchema)]
//! struct Widget {
//!     size: u32,
//! }
//!
//! #[hooks]
//! impl Resource for Widget {
//!     const KIND: &str = "Widget";
//!     const PLURAL: &str = "widgets";
//!     const VERSION: &str = "v1";
//!
//!     fn validate(&self, _old: Option<&Self>, _: &Request, errors: &mut Errors) -> Result {
//!         if self.size % 2 == 1 {
//!             errors.invalid("size", self.size, "must be even");
//!         }
//!         Ok(())
//!     }
//! }
//!
//! export!(|_: NoConfig| plugin!().serve(Api::<Widget>::new("example.com")));
//! # fn main() {}
//! ```

#![warn(missing_docs)]
#![cfg_attr(not(target_arch = "wasm32"), allow(dead_code, reason = "only the host calls the hooks on JSON"))]

mod access;
mod api;
#[cfg(all(target_arch = "wasm32", feature = "arena"))]
mod arena;
mod backend;
pub mod client;
mod controller;
mod edit;
mod error;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
pub mod http;
pub mod k8s;
mod metadata;
mod objects;
mod path;
mod plugin;
mod policy;
mod read;
mod request;
mod resource;
mod schema;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use access::Action;
pub use api::Api;
pub use backend::{Backend, Computed, Selection};
pub use controller::{Context, Controller, Outcome};
pub use error::{Error, Errors, ReadError, Result};
pub use metadata::{AnyObject, Metadata};
pub use objects::{Objects, Query};
pub use path::FieldPath;
pub use plugin::{NoConfig, Plugin};
pub use policy::{Operation, Policy, Rule};
pub use request::Request;
pub use resource::{Column, Resource, Selectable, Subresource};
pub use serde_json::{Value, json};
pub use wasm_apiserver_sdk_macros::hooks;

#[cfg(target_arch = "wasm32")]
use guest as host;
#[cfg(not(target_arch = "wasm32"))]
use testing as host;

/// What most plugins need.
pub mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};

    pub use crate::{
        Action, AnyObject, Api, Backend, Column, Computed, Context, Controller, Error, Errors, FieldPath, Metadata,
        NoConfig, Objects, Operation, Outcome, Plugin, Policy, Query, Request, Resource, Result, Rule, Selectable,
        Selection, Subresource, Value, export, hooks, json, plugin,
    };
}

/// The operator's config, from any hook.
pub fn config<C: serde::de::DeserializeOwned>() -> Result<C> {
    read::typed(&host::config()).map_err(|misfit| Error::Broken(misfit.to_string()))
}

/// How much a log line matters. `Debug` lines show from `--v 3`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Writes a line to the server's log.
pub fn log(level: Level, message: impl std::fmt::Display) {
    host::log(level, &message.to_string());
}

/// A [`Plugin`] with the name and version in `Cargo.toml`.
#[macro_export]
macro_rules! plugin {
    () => {
        $crate::Plugin::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
    };
}

/// Makes this crate a plugin. It takes a function from the operator's config to a [`Plugin`].
#[macro_export]
macro_rules! export {
    ($define:expr) => {
        /// The plugin, as the host's config defines it.
        pub fn exported_plugin() -> $crate::Result<$crate::Plugin> {
            $crate::Plugin::configured($define)
        }

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct Defined;
            impl $crate::guest::Define for Defined {
                fn define() -> $crate::Result<$crate::Plugin> {
                    exported_plugin()
                }
            }
            type Component = $crate::guest::Guest<Defined>;
    $crate::guest::bindings::export_world!(Component with_types_in $crate::guest::bindings);
        };
    };
}
