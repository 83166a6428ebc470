//! Runs each admission step in turn. On a delete, the object is null.

use std::sync::Arc;

use api::Result;
use api::manifest::HOST_GROUP;
use model::{Admission, Attributes};
use serde_json::Value;

pub struct AdmissionChain(pub Vec<Arc<dyn Admission>>);

impl AdmissionChain {
    /// No step sees the server's own writes, or any change to a Plugin, so a bad plugin can always be removed.
    fn steps(&self, write: &Attributes<'_>) -> Vec<&Arc<dyn Admission>> {
        if write.context.is_internal || write.target.served.group() == HOST_GROUP {
            return Vec::new();
        }
        self.0.iter().filter(|step| !write.is_scaled_object() || step.sees_scaled_objects()).collect()
    }

    /// Returns whether the object was changed.
    pub async fn mutate(&self, write: &Attributes<'_>, object: &mut Value) -> Result<bool> {
        let mut is_changed = false;
        for step in self.steps(write) {
            is_changed |= step.mutate(write, object).await?;
        }
        Ok(is_changed)
    }

    pub async fn validate(&self, write: &Attributes<'_>, object: &Value) -> Result<()> {
        for step in self.steps(write) {
            step.validate(write, object).await?;
        }
        Ok(())
    }

    pub async fn confirm_create(&self, write: &Attributes<'_>) -> Result<()> {
        for step in self.steps(write) {
            step.confirm_create(write).await?;
        }
        Ok(())
    }
}
