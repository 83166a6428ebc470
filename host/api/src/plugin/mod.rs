//! The objects of the host's own group. `builtin/types/plugins.types` describes the same fields to clients.

pub mod account;
pub mod adoption;
pub mod follow_up;
mod host_port;
pub mod outcome;
pub mod reason;
pub mod recording;
pub mod requests;
mod review;
pub mod roles;
mod spec;
mod status;

use serde::Deserialize;
use serde_json::Value;

pub use self::host_port::HostPort;
pub use self::review::{AuditReport, KeptResource, ReviewReport, STILL_COMPILING};
pub use self::spec::{
    AdmissionSettings, ControllerSettings, FailurePolicy, Hold, HostSecret, Limits, PluginSpec, SecretReference, Source,
};
pub use self::status::{
    Condition, ConditionType, ControllerState, ControllerStatus, Migration, PlacedFinalizer, PluginRevision,
    PluginStatus, ReplicaStatus, ServedResource,
};

pub const API_VERSION: &str = "wasm-apiserver.io/v1alpha1";
pub const PLURAL: &str = "plugins";
/// On a Plugin, this has its objects deleted along with it.
pub const PURGE_FINALIZER: &str = "wasm-apiserver.io/purge";
/// This holds a Plugin until its controllers' finalizers have been taken off their objects.
pub const RELEASE_FINALIZER: &str = "wasm-apiserver.io/release-objects";
/// No component has this digest. A Plugin with it is made only to be deleted, which purges what that name has kept.
pub const PURGE_ONLY_DIGEST: &str = "sha256:0000000000000000000000000000000000000000000000000000000000000000";

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Plugin {
    pub metadata: Metadata,
    pub spec: PluginSpec,
    pub status: PluginStatus,
}

/// The parts of a Plugin's metadata that the host acts on.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub finalizers: Vec<String>,
}

impl Plugin {
    pub fn read(object: &Value) -> Result<Self, String> {
        crate::encoding::typed(object)
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Whether the server has accepted or refused the present spec.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation == self.metadata.generation
    }

    /// Whether the present spec is the one that every replica is to run.
    pub fn is_active(&self) -> bool {
        let is_spec = |active: &PluginRevision| {
            let digest = if self.spec.digest.is_empty() { &active.digest } else { &self.spec.digest };
            active.spec == PluginSpec { digest: digest.clone(), ..self.spec.clone() }
        };
        self.is_observed() && (self.status.is_ready() || self.status.active.as_ref().is_some_and(is_spec))
    }

    pub fn purges_on_delete(&self) -> bool {
        self.metadata.finalizers.iter().any(|finalizer| finalizer == PURGE_FINALIZER)
    }

    /// Whether its controllers only report. A spec that has been refused can stop their writes, and cannot start them.
    pub fn is_monitored(&self) -> bool {
        self.spec.admission.monitor || self.status.active.as_ref().is_some_and(|active| active.spec.admission.monitor)
    }

    /// The digests of the components that it runs, is asked to run, or can go back to.
    pub fn digests(&self) -> impl Iterator<Item = &str> {
        let revisions = self.status.active.iter().chain(&self.status.previous);
        revisions.map(|revision| revision.digest.as_str()).chain([self.spec.digest.as_str()])
    }
}

/// A component's digest, as `spec.digest` spells it.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", crate::sha256(bytes))
}

/// An empty `wanted` accepts any component.
pub fn check_digest(bytes: &[u8], wanted: &str) -> Result<(), String> {
    match digest(bytes) {
        found if wanted.is_empty() || found == wanted => Ok(()),
        found => {
            Err(format!("the component's digest is {found}, not {wanted}: check the source, or pin the new digest"))
        }
    }
}

/// For `skip_serializing_if`: as in Go, a field with its zero value is left out.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Changes the status of a `Plugin` object.
pub fn edit_status(plugin: &mut Value, edit: impl FnOnce(&mut PluginStatus)) {
    let mut status = crate::encoding::typed(&plugin["status"]).unwrap_or_default();
    edit(&mut status);
    crate::Json::set(plugin, "status", serde_json::json!(status));
}
