//! All of Wasmtime, behind one door: [`Runtime`] loads a [`Component`], a [`Plugin`] is one with its config and
//! limits, and an [`Instance`] runs its hooks for one request or one reconcile.

mod bindings;
mod clock;
mod compiler;
mod component;
mod engine;
mod error;
mod imports;
mod instance;
#[cfg(test)]
mod limit_tests;
mod log;
mod memory;
mod plugin;
mod sandbox;
mod snapshot;
mod time_limit;
mod wasi;

pub use bindings::exports::wasm_apiserver::plugin::subresources::Outcome;
pub use bindings::exports::wasm_apiserver::plugin::watches::Change;
pub use bindings::wasm_apiserver::plugin::client::{Headers, Reply as ApiReply};
pub use bindings::wasm_apiserver::plugin::http::{HttpError, HttpRequest, HttpResponse};
pub use bindings::wasm_apiserver::plugin::objects::{Page, Query, ReadError, ResourceName, ServedResource};
pub use bindings::wasm_apiserver::plugin::types::{Denial, Failure, FieldError};
pub use compiler::{COMPILE_COMMAND, check_header, compile_in_this_process};
pub use component::Component;
pub use engine::{Compiler, Runtime};
pub use error::{Fault, LoadError};
pub use imports::{Caller, ObjectReader, Request};
pub use instance::{BackendCall, Instance, Reconciled, Verdict};
pub use plugin::{ControllerTurn, Plugin};
pub use sandbox::Limits;
pub use snapshot::{Snapshot, snapshot};
