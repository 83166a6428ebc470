//! Where resources come from: the kinds that are built in, CRDs, and plugins. [`Registry`] joins them in one catalog.

pub mod builtins;
pub mod crds;
mod name_lock;
pub mod namespace_sweeper;
pub mod plugins;
mod registry;
pub mod stored_data;

pub use name_lock::NameLock;
pub use registry::Registry;
