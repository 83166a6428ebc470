//! Kubernetes' rules as pure code. Nothing here does I/O, or knows of HTTP, stores or Wasmtime.

pub mod apply;
pub mod builtin;
pub mod cel;
pub mod definition;
pub mod discovery;
pub mod encoding;
pub mod field;
mod formats;
mod go;
pub mod grace_period;
pub mod jsonpath;
pub mod limits;
pub mod manifest;
pub mod metadata;
pub mod names;
pub mod object;
pub mod openapi;
pub mod options;
pub mod patch;
pub mod pattern;
pub mod plugin;
pub mod rbac;
pub mod request;
pub mod schema;
pub mod selector;
mod shape;
pub mod status;
pub mod table;
pub mod time;
mod verb;

pub use field::{FieldError, FieldErrors};
pub use object::Json;
pub use status::{Result, Status};
pub use verb::{Operation, Subresource, Verb};

/// The longest start of `text` that has at most `bytes`.
pub fn shorten(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The SHA-256 of `bytes`, in lower-case hex.
pub fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The start of the SHA-256, which is the same on every replica and in every release.
pub fn short_digest(bytes: &[u8]) -> u64 {
    let whole = ring::digest::digest(&ring::digest::SHA256, bytes);
    whole.as_ref().first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}
