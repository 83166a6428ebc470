//! The paths of Kubernetes' REST API.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Text that stays one step of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    // A URL parser would take these for the same folder and its parent, even escaped once.
    if matches!(text, "." | "..") {
        text.replace('.', "%252E")
    } else {
        utf8_percent_encode(text, RESERVED).to_string()
    }
}

/// An empty namespace stands for all, or for none.
pub fn collection_path(group: &str, version: &str, namespace: &str, plural: &str) -> String {
    let root = if group.is_empty() { "/api".into() } else { format!("/apis/{}", escape(group)) };
    let within = if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escape(namespace)) };
    format!("{root}/{}{within}/{}", escape(version), escape(plural))
}

pub fn object_path(group: &str, version: &str, namespace: &str, plural: &str, name: &str) -> String {
    format!("{}/{}", collection_path(group, version, namespace, plural), escape(name))
}
