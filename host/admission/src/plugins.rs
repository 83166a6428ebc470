//! Runs the plugins' admission. Which plugins there are is up to the request's catalog.

use api::Result;
use async_trait::async_trait;
use model::{Admission, Attributes};
use serde_json::Value;

use crate::matching::names_write;

pub struct PluginAdmissions;

/// A plugin that should judge this write, and is not running, is never skipped.
fn require_running(write: &Attributes<'_>) -> Result<()> {
    let mut absences = write.context.catalog.absences.iter();
    let needed =
        absences.find(|absence| absence.rules.iter().any(|rule| names_write(rule, write, write.target.served.group())));
    needed.map_or(Ok(()), |absence| Err(absence.status()))
}

#[async_trait]
impl Admission for PluginAdmissions {
    fn name(&self) -> &str {
        "Plugins"
    }

    fn sees_scaled_objects(&self) -> bool {
        true
    }

    async fn mutate(&self, write: &Attributes<'_>, object: &mut Value) -> Result<bool> {
        require_running(write)?;
        let mut is_changed = false;
        for plugin in &write.context.catalog.admission_plugins {
            is_changed |= plugin.mutate(write, object).await?;
        }
        Ok(is_changed)
    }

    async fn validate(&self, write: &Attributes<'_>, object: &Value) -> Result<()> {
        for plugin in &write.context.catalog.admission_plugins {
            plugin.validate(write, object).await?;
        }
        Ok(())
    }
}
