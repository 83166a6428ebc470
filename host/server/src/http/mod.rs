//! From a socket to a handler.

mod discovery;
mod executor;
mod filters;
mod flow;
mod health;
mod listener;
pub mod reply;
mod routes;

use axum::http::HeaderMap;

pub use flow::FlowControl;
pub use listener::{Connection, Front, listen};

/// A header's first value, or the empty string.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| std::str::from_utf8(value.as_bytes()).ok()).unwrap_or_default()
}

pub fn header_values(headers: &HeaderMap, name: &str) -> Vec<String> {
    headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect()
}
