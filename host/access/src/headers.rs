//! Reads request headers.

use std::collections::BTreeMap;

use axum::http::HeaderMap;

/// A header's first value, or the empty string.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| std::str::from_utf8(value.as_bytes()).ok()).unwrap_or_default()
}

pub fn header_values(headers: &HeaderMap, name: &str) -> Vec<String> {
    headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect()
}

/// The headers that start with `prefix`, by the rest of their names, which are percent-encoded.
pub fn extras(headers: &HeaderMap, prefix: &str) -> BTreeMap<String, Vec<String>> {
    let named = headers.keys().filter_map(|name| Some((name, name.as_str().strip_prefix(prefix)?)));
    named
        .map(|(name, key)| {
            (
                percent_encoding::percent_decode_str(key).decode_utf8_lossy().into(),
                header_values(headers, name.as_str()),
            )
        })
        .collect()
}
