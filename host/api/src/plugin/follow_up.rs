//! What a hook asks the host to do: how to delete an object, and which other writes go with a request.

use serde::Deserialize;
use serde_json::Value;

use crate::options::Propagation;

/// The writes that one hook may ask for.
pub const MAX_FOLLOW_UPS: usize = 8;

/// The reply of `deletion.terms`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeletionTerms {
    /// With none, the kind has no graceful deletion.
    pub grace_period_seconds: Option<u32>,
    /// It holds only if the client named none.
    pub propagation_policy: Option<Propagation>,
    #[serde(skip)]
    pub follow_ups: Vec<FollowUp>,
}

/// A write to one of the plugin's own resources, in the request's namespace.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FollowUp {
    pub group: String,
    pub version: String,
    pub resource: String,
    pub name: String,
    /// What to store in place of the object, if that still has this `resourceVersion`.
    pub update: Option<Value>,
    /// The `DeleteOptions` to delete it with.
    pub delete: Option<Value>,
}

impl FollowUp {
    pub fn read(source: &Value) -> Result<Self, String> {
        let write: Self = crate::encoding::typed(source)?;
        if write.update.is_some() == write.delete.is_some() {
            return Err("it needs exactly one of `update` and `delete`".into());
        }
        Ok(write)
    }
}
