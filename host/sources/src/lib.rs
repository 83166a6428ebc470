//! Where resources come from: the kinds that are built in, CRDs, and plugins. [`Registry`] joins them in one catalog.

pub mod builtins;
mod claims;
pub mod crds;
pub mod plugins;
mod registry;
pub mod stored_data;

pub use claims::Claims;
pub use registry::Registry;
