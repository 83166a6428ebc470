//! The answers to a `PluginReview` and a `PluginAudit`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::account::ServerAccount;
use super::{ControllerStatus, is_default};
use crate::manifest::Grant;

/// The cause of a 503 with which a review asks to be sent again.
pub const STILL_COMPILING: &str = "StillCompiling";

/// What installing a plugin would do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReviewReport {
    /// Empty if the component could not be loaded.
    #[serde(skip_serializing_if = "is_default")]
    pub digest: String,
    /// As the plugin wrote it.
    #[serde(skip_serializing_if = "is_default")]
    pub manifest: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub missing_grants: Vec<Grant>,
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// Why it cannot be served.
    #[serde(skip_serializing_if = "is_default")]
    pub problems: Vec<String>,
    /// Stored objects that it would break. `spec.force` overrides these.
    #[serde(skip_serializing_if = "is_default")]
    pub data_problems: Vec<String>,
    /// With `--plugin-trust`.
    #[serde(skip_serializing_if = "is_default")]
    pub signer: String,
    /// Behind kube-apiserver, for a plugin that has controllers.
    #[serde(skip_serializing_if = "is_default")]
    pub server_account: Option<ServerAccount>,
    /// What one reconcile of each object would do, if the review asks for that.
    #[serde(skip_serializing_if = "is_default")]
    pub controllers: Vec<ControllerStatus>,
}

/// Objects that a removed plugin has left. A `PluginInventory` lists them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeptResource {
    pub plugin: String,
    /// `plural.group`.
    pub resource: String,
    pub objects: usize,
}

/// Which stored objects a plugin would refuse.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditReport {
    pub checked: usize,
    pub refused: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub refusals: Vec<String>,
}
