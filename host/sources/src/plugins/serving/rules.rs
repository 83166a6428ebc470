//! Runs the hooks that judge a write to a plugin's own resource: those of its version, and then the hub's.

use std::borrow::Cow;

use api::definition::Hook;
use api::object::lookup;
use api::{FieldErrors, Json};
use model::{Attributes, HookFailure, HookResult, RequestContext, Served, Target};
use serde_json::Value;

use super::hooks::{Hooks, encode, request};
use super::repair::{Judge, recover};

/// The other version whose rules hold for writes through `served`.
fn hub_of(served: &Served) -> Option<Served> {
    let own = served.declared();
    own.hooks_from.as_ref().filter(|hub| **hub != own.name).and_then(|hub| served.resource.version(hub))
}

/// The versions whose `hook` runs on a write through `served`, in order.
pub fn versions_with(served: &Served, hook: Hook) -> impl Iterator<Item = Served> + use<> {
    let own = served.declared().hooks.contains(&hook).then(|| served.clone());
    own.into_iter().chain(hub_of(served).filter(|hub| hub.declared().hooks.contains(&hook)))
}

/// The object in `version`, with that version's defaults as far as its schema has them.
pub async fn shown<'v>(context: &RequestContext, version: &Served, object: &'v Value) -> HookResult<Cow<'v, Value>> {
    if object.is_null() || object["apiVersion"] == version.api_version() {
        return Ok(Cow::Borrowed(object));
    }
    let conversion = version.resource.convert_in_request(context, object.clone(), version.api_version());
    let mut converted = Box::pin(conversion).await?;
    version.schema().apply_defaults(&mut converted);
    Ok(Cow::Owned(converted))
}

/// Checks an object against the hub's schema and CEL rules.
async fn check_schema(
    write: &Attributes<'_>,
    hub: &Served,
    object: &Value,
    errors: &mut FieldErrors,
) -> HookResult<()> {
    let new = shown(write.context, hub, object).await?;
    let old = shown(write.context, hub, write.old.unwrap_or(&Value::Null)).await.ok().filter(|old| !old.is_null());
    fairness::blocking_if(hub.schema().is_cold(), || hub.schema().validate(&new, old.as_deref(), errors));
    let target = Target { served: hub.clone(), ..write.target.clone() };
    target.validate_rules(write.context, &new, old.as_deref(), errors).await
}

impl Hooks {
    /// What the hub has against a write through another version.
    pub(super) async fn validate_as_hub(&self, write: &Attributes<'_>, object: &Value) -> HookResult<FieldErrors> {
        let mut errors = FieldErrors::default();
        let Some(hub) = hub_of(&write.target.served) else { return Ok(errors) };
        match Box::pin(check_schema(write, &hub, object, &mut errors)).await {
            // The hook below decides whether an object that cannot be converted may pass.
            Err(HookFailure::Unreadable(_)) if write.old.is_some_and(Json::is_deleting) => {}
            outcome => outcome?,
        }
        if hub.declared().calls_validate() {
            match self.judge(Hook::Validate, write, &hub, object, &mut errors).await {
                Err(failure) if !failure.is_broken() || errors.is_empty() => return Err(failure),
                _ => {}
            }
        }
        for error in errors.0.iter_mut().filter(|error| lookup(object, &error.field).is_null()) {
            error.detail = format!("{} (in {})", error.detail, hub.declared().name).trim_start().into();
        }
        Ok(errors)
    }

    /// Runs `prepare`, `validate` or `validate-delete` of one version. Returns the changed object, in the request's
    /// version. On a delete, `object` is null.
    pub(super) async fn judge(
        &self,
        hook: Hook,
        write: &Attributes<'_>,
        version: &Served,
        object: &Value,
        errors: &mut FieldErrors,
    ) -> HookResult<Option<Value>> {
        let mut mended = None;
        loop {
            let write = Attributes { old: mended.as_ref().or(write.old), ..*write };
            let failure = match self.judge_once(hook, &write, version, object, errors).await {
                Err(failure) => failure,
                verdict => return verdict,
            };
            let Some(old) = recover(Judge::Strategy, &write, object, failure)? else { return Ok(None) };
            mended = Some(old);
        }
    }

    async fn judge_once(
        &self,
        hook: Hook,
        write: &Attributes<'_>,
        version: &Served,
        object: &Value,
        errors: &mut FieldErrors,
    ) -> HookResult<Option<Value>> {
        let context = write.context;
        let new = shown(context, version, object).await?;
        let old = shown(context, version, write.old.unwrap_or(&Value::Null)).await;
        // A stored object that the hub has no form for is as good as unreadable.
        let old = old.map_err(|failure| match failure {
            HookFailure::Invalid(status) => HookFailure::Unreadable(status.with_cause("", "", "")),
            other => other,
        })?;
        let (new_text, old_text) = (encode(&new).unwrap_or_default(), encode(&old));
        let request = request(write, version);
        let mut call = self.begin(context, hook.as_str()).await?;
        match hook {
            Hook::Prepare => {
                let verdict = call.instance.prepare(request, &new_text, old_text.as_ref()).await;
                let Some(reply) = call.decide(write, verdict)? else { return Ok(None) };
                let changed = self.accept_change("prepare", version, &new, &reply)?;
                version.resource.convert_in_request(context, changed, object["apiVersion"].text()).await.map(Some)
            }
            Hook::ValidateDelete => {
                let verdict = call.instance.validate_delete(request, &old_text.unwrap_or_default()).await;
                call.decide(write, verdict).map(|()| None)
            }
            Hook::Validate | Hook::Defaults => {
                let verdict = call.instance.validate(request, &new_text, old_text.as_ref()).await;
                let passed = call.collect(write, verdict, errors)?;
                self.annotate(context, "strategy", if passed.is_some() { "valid" } else { "invalid" });
                Ok(None)
            }
        }
    }
}
