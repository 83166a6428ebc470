//! Admission, in order: namespace lifecycle, mutating plugins and webhooks, then validating plugins and webhooks.
//! On a delete, the object is null.

pub mod lifecycle;
mod matching;
pub mod plugins;
mod review;
mod webhooks;

use api::Result;
use api::manifest::{HOST_GROUP, Phase};
use serde_json::Value;

pub use review::Endpoint;
pub use webhooks::{CONFIGURATIONS, GROUP as WEBHOOK_GROUP, Webhooks, compile_condition};

use crate::strategy::Write;
use crate::{Options, SetupError};

const LIFECYCLE: &str = "NamespaceLifecycle";
const MUTATING_WEBHOOKS: &str = "MutatingAdmissionWebhook";
const VALIDATING_WEBHOOKS: &str = "ValidatingAdmissionWebhook";

/// Nothing can block changes to plugins, so a bad one can always be removed.
fn is_exempt(write: &Write<'_>) -> bool {
    write.call.skips_admission || write.target.served.group() == HOST_GROUP
}

pub fn is_enabled(options: &Options, step: &str) -> bool {
    !options.disable_admission_plugins.iter().any(|disabled| is_named(step, disabled))
}

/// The flags may spell the plugin `my-policy` as `MyPolicy`.
pub fn is_named(name: &str, flag: &str) -> bool {
    name.replace('-', "").eq_ignore_ascii_case(&flag.trim().replace('-', ""))
}

pub fn is_builtin_step(flag: &str) -> bool {
    [LIFECYCLE, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].iter().any(|step| is_named(step, flag))
}

pub fn check_flags(options: &Options) -> Result<(), SetupError> {
    match options
        .enable_admission_plugins
        .iter()
        .find(|name| options.disable_admission_plugins.iter().any(|other| is_named(name, other)))
    {
        Some(name) => {
            Err(SetupError(format!("{name:?} is in both --enable-admission-plugins and --disable-admission-plugins")))
        }
        None => Ok(()),
    }
}

/// Returns whether the object was changed.
pub async fn mutate(write: &Write<'_>, object: &mut Value) -> Result<bool> {
    if is_exempt(write) {
        return Ok(false);
    }
    lifecycle::check(write).await?;
    plugins::require_present(write)?;
    let by_plugins = plugins::mutate(write, object).await?;
    let hooks = write.call.server.webhooks.configured(Phase::Mutate);
    let by_webhooks = !hooks.is_empty()
        && is_enabled(&write.call.server.options, MUTATING_WEBHOOKS)
        && Box::pin(webhooks::mutate(write, &hooks, object)).await?;
    Ok(by_plugins || by_webhooks)
}

pub async fn validate(write: &Write<'_>, object: &Value) -> Result<()> {
    if is_exempt(write) {
        return Ok(());
    }
    plugins::validate(write, object).await?;
    let hooks = write.call.server.webhooks.configured(Phase::Validate);
    if hooks.is_empty() || !is_enabled(&write.call.server.options, VALIDATING_WEBHOOKS) {
        Ok(())
    } else {
        Box::pin(webhooks::validate(write, &hooks, object)).await
    }
}
