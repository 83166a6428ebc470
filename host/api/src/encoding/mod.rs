//! Objects to and from the wire.

pub mod json;
pub mod media;
mod outline;
pub mod yaml;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use outline::Outline;

const REPORTED_DUPLICATES: usize = 100;

/// A parsed document, and the paths of the keys that it repeated.
#[derive(Debug)]
pub struct Parsed {
    pub value: Value,
    pub duplicates: Vec<String>,
}

pub fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
}

/// Reads a typed value, naming the field that does not fit.
pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().to_string().as_str() {
        "." => error.inner().to_string(),
        path => format!("{path}: {}", error.inner()),
    })
}
