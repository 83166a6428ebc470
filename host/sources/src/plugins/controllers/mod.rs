//! Does for plugins' controllers all that controller-runtime's manager does.
//!
//! - `manager` starts and stops each plugin's controllers, `finalizers` tidies up after them, and `report` says how
//!   they are doing.
//! - `runner` is one controller. Its `feeds` and its `reads` put objects in its queue, and `pace` slows a busy one.
//! - For a controller with `watches`, `changes` holds what the plugin has yet to hear of, and `mapper` asks it what to queue.
//! - `reconcile` calls the plugin for one object. `children`, `writer` and `events` carry out the outcome.
//! - `once` reconciles every object once, for a dry run and for an author's tests.

mod changes;
mod children;
mod events;
mod feeds;
mod finalizers;
mod manager;
mod mapper;
mod memory;
mod once;
mod pace;
mod reads;
mod reconcile;
mod report;
mod runner;
mod writer;

pub use self::finalizers::is_obsolete;
pub use self::manager::ControllerManager;
pub use self::once::{Rehearsal, Verdict, preview};

/// An object's `namespace/name`.
type Key = std::sync::Arc<str>;

fn split_key(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or(("", key))
}
