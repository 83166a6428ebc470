//! Plugins: fetching and storing components, checking them against the data, loading them, and calling their hooks.

pub(crate) mod audit;
pub(crate) mod check;
pub(crate) mod chunks;
pub(crate) mod data;
mod hooks;
mod loader;
mod objects;
pub mod source;
mod spec;
pub(crate) mod startup;
mod strategy;

pub use data::differences;
pub(crate) use loader::{Loaded, Loader};
pub(crate) use spec::Spec;

pub const API_VERSION: &str = "wasm-apiserver.io/v1alpha1";
/// On a Plugin, this has its objects deleted along with it.
pub const PURGE_FINALIZER: &str = "wasm-apiserver.io/purge";

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", api::sha256(bytes))
}
