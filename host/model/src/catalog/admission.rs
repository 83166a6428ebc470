use api::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::Attributes;

/// One step of admission: a policy on writes to any resource. On a delete, the object is null.
#[async_trait]
pub trait Admission: Send + Sync {
    /// What `--disable-admission-plugins` calls it.
    fn name(&self) -> &str;

    /// Whether it may name guards, so that a create must be ready to start again.
    fn may_guard(&self) -> bool {
        false
    }

    /// Whether it is also shown the object that a write to `/scale` yields.
    fn sees_scaled_objects(&self) -> bool {
        false
    }

    /// Runs before validation. Returns whether it changed the object.
    async fn mutate(&self, _write: &Attributes<'_>, _object: &mut Value) -> Result<bool> {
        Ok(false)
    }

    /// Runs after validation, on the object that will be stored.
    async fn validate(&self, _write: &Attributes<'_>, _object: &Value) -> Result<()> {
        Ok(())
    }

    /// Runs once a create has been stored. If it fails, the create is undone.
    async fn confirm_create(&self, _write: &Attributes<'_>) -> Result<()> {
        Ok(())
    }
}
