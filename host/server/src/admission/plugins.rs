//! Runs the plugins whose rules match a write.

use api::manifest::Phase;
use api::{Result, Status};
use serde_json::Value;

pub use super::matching::Selectors;
use super::{is_enabled, matching};
use crate::catalog::Served;
use crate::pipeline::blame_schema;
use crate::plugins::Loaded;
use crate::strategy::Write;

/// A plugin that should judge this write, and is not running, is never skipped.
pub(super) fn require_present(write: &Write<'_>) -> Result<()> {
    let mut absences = write.call.catalog.absences.iter();
    let needed = absences.find(|absence| {
        absence.rules.iter().any(|rule| matching::names_write(rule, write, write.target.served.group()))
    });
    needed.map_or(Ok(()), |absence| Err(absence.status()))
}

fn version(plugin: &Loaded, phase: Phase, write: &Write<'_>, object: &Value) -> Option<Served> {
    let rules = plugin.hooks.manifest.admission.iter().filter(|rule| rule.phase == phase);
    matching::version(write, rules, true).filter(|_| plugin.selectors.select(write, object))
}

/// What one plugin would do with a write: change the object, leave it, or refuse.
pub async fn consult(plugin: &Loaded, phase: Phase, write: &Write<'_>, object: &Value) -> Result<Option<Value>> {
    let Some(served) = version(plugin, phase, write, object).filter(|_| phase == Phase::Validate || !object.is_null())
    else {
        return Ok(None);
    };
    let (new, old) = (
        matching::shown(write, &served, object).await?,
        matching::shown(write, &served, write.old.unwrap_or(&Value::Null)).await?,
    );
    let outcome = match phase {
        Phase::Validate => plugin.hooks.admit(write, &served, &new, &old).await.map(|()| None),
        Phase::Mutate => plugin.hooks.mutate(write, &served, &new, &old).await,
    };
    let verdict = match &outcome {
        Ok(None) => "allowed",
        Ok(Some(_)) => "changed",
        Err(status) => &status.message,
    };
    plugin.hooks.annotate(write.call, if phase == Phase::Mutate { "mutation" } else { "validation" }, verdict);
    match outcome? {
        Some(changed) => Box::pin(matching::taken_back(write, &served, changed)).await.map(Some),
        None => Ok(None),
    }
}

/// Applies the operator's settings to a plugin's answer.
fn settle(plugin: &Loaded, write: &Write<'_>, object: &Value, answer: Result<Option<Value>>) -> Result<Option<Value>> {
    let (settings, name) = (&plugin.spec.admission, &plugin.hooks.name);
    let report = |what: String| {
        plugin.hooks.metrics.monitored.inc();
        plugin.hooks.annotate(write.call, "monitor", &what);
        write.call.warn(&format!("plugin {name:?} is in monitor mode, and {what}"));
        Ok(None)
    };
    match answer {
        Ok(Some(changed)) if settings.monitor => {
            report(format!("would have changed {}", crate::plugins::differences(object, &changed).join(", ")))
        }
        Err(status) if settings.monitor => report(format!("would have refused this: {status}")),
        Err(Status { code: 500.., message, .. }) if settings.failure_policy == "Ignore" => {
            write.call.warn(&format!("a failure was ignored: {message}"));
            Ok(None)
        }
        answer => answer.map_err(|failure| blame_schema(write, object, failure)),
    }
}

/// What one plugin does with a write, under the operator's settings.
pub async fn judge(plugin: &Loaded, phase: Phase, write: &Write<'_>, object: &Value) -> Result<Option<Value>> {
    if !is_enabled(&write.call.server.options, &plugin.hooks.name) {
        return Ok(None);
    }
    settle(plugin, write, object, consult(plugin, phase, write, object).await)
}

pub(super) async fn mutate(write: &Write<'_>, object: &mut Value) -> Result<bool> {
    let mut is_changed = false;
    for plugin in &write.call.catalog.policies {
        if let Some(changed) = judge(plugin, Phase::Mutate, write, object).await? {
            (*object, is_changed) = (changed, true);
        }
    }
    Ok(is_changed)
}

pub(super) async fn validate(write: &Write<'_>, object: &Value) -> Result<()> {
    for plugin in &write.call.catalog.policies {
        judge(plugin, Phase::Validate, write, object).await?;
    }
    Ok(())
}
