//! What the server and the command line agree on, to move objects between CRDs and a plugin.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;

/// On the APIService that kube-apiserver makes for a CRD.
pub const AUTOMANAGED_LABEL: &str = "kube-aggregator.kubernetes.io/automanaged";
/// On the webhook configuration that holds off writes to CRDs while they are adopted: the plugin's name.
pub const HOLD_LABEL: &str = "wasm-apiserver.io/holds-for";
/// The path of that webhook. It refuses everything, so it needs no secret.
pub const HOLD_PATH: &str = "/admission/hold";
/// On a CRD: the uid of the Plugin whose resource it may stand behind, ready to serve when that is removed.
pub const SUCCESSOR_ANNOTATION: &str = "wasm-apiserver.io/succeeds";
/// On an object that a cluster has given a new uid: the one that it had before.
pub const FORMER_UID_ANNOTATION: &str = "wasm-apiserver.io/former-uid";

/// A version that a CRD has while objects are handed back. The plugin lacks it, so its requests reach the CRD. It has no
/// schema and no subresources, so one write sets a whole object. Its name sorts last, so no client prefers it.
pub const SIDE_VERSION: &str = "handback";

/// The server's records of copies, named `plural.group`. Each has the uid of its `hold`, and says if it `isComplete`.
pub const COPY_RECORDS: &str = "copies";

/// How long a client that is held off is asked to wait. client-go tries ten times.
const RETRY_SECONDS: u32 = 2;

pub fn held(what: impl std::fmt::Display) -> crate::Status {
    crate::Status::new(429, format!("{what}: try again in a moment")).retry_after(RETRY_SECONDS)
}

/// Has a client forget its resource version. A cluster would take that for a future one, and keep the client waiting.
pub fn moving() -> crate::Status {
    crate::Status::new(410, "the resource is moving to a CRD: list it again")
}

/// Why a CRD cannot be adopted while the server has kept objects of the same resource.
pub fn two_copies(resource: &str) -> String {
    format!(
        "a removed plugin has left objects of {resource}, and they may be newer than the CRD's. To keep the plugin's, set \
         `served: false` in each version of the CRD, and install without --adopt. To keep the CRD's, delete the \
         plugin's for good, with `plugin remove NAME --purge`"
    )
}

/// Some objects of one resource, as a cluster has them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Objects {
    /// `plural.group`.
    pub resource: String,
    pub items: Vec<Value>,
}

/// A `PluginTransfer`'s spec. It has either `copy` or `uids`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Transfer {
    pub objects: Objects,
    #[serde(skip_serializing_if = "is_default")]
    pub copy: Option<Copy>,
    /// Stored objects that have an item's namespace and name take its uid.
    #[serde(skip_serializing_if = "is_default")]
    pub uids: bool,
}

/// The items are all the objects whose keys follow `after`, up to the last item or to the end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Copy {
    pub after: String,
    pub is_last: bool,
    pub scope: String,
    pub version: String,
    /// The uid of the webhook configuration that keeps the originals from changing.
    pub hold: String,
    /// The cluster's, as it listed them.
    pub resource_version: i64,
}
