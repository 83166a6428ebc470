//! Kubeconfigs with a certificate from the server's own client CA.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use config::SetupError;
use serde_json::{Value, json};

use crate::authority::Authority;
use crate::rotation::{CLIENT_CA, successor};

pub const ADMIN_KUBECONFIG: &str = "admin.kubeconfig";

/// `cluster` has the server's address and its CA, as a kubeconfig spells them.
pub fn kubeconfig(
    data_dir: &Path,
    cluster: &Value,
    user: &str,
    groups: &[&str],
    life: Duration,
) -> Result<String, SetupError> {
    // What is issued during a rotation must outlast it.
    let authority = match Authority::open_existing(data_dir, &successor(CLIENT_CA))? {
        Some(next) => Some(next),
        None => Authority::open_existing(data_dir, CLIENT_CA)?,
    };
    let authority = authority.ok_or_else(|| SetupError::about(data_dir.display(), "it has no client-ca.key"))?;
    let [certificate, key] = authority.issue_client(user, groups, life)?.map(|pem| BASE64_STANDARD.encode(pem));
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "wasm-apiserver",
        "clusters": [{ "name": "wasm-apiserver", "cluster": cluster }],
        "users": [{ "name": user, "user": { "client-certificate-data": certificate, "client-key-data": key } }],
        "contexts": [{ "name": "wasm-apiserver", "context": { "cluster": "wasm-apiserver", "user": user } }],
    });
    api::encoding::yaml::encode(&config).map_err(SetupError)
}
