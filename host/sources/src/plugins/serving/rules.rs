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

/// The old object in `version`. It comes from the store, since a trip through the request's version could change it.
async fn stored_as<'v>(write: &Attributes<'v>, version: &Served) -> HookResult<Cow<'v, Value>> {
    let old = write.old.unwrap_or(&Value::Null);
    let is_other = !old.is_null() && old["apiVersion"] != version.api_version();
    let stored = is_other.then(|| write.target.stored()).flatten();
    match stored.filter(|stored| old.meta("resourceVersion").text() == stored.revision.to_string()) {
        Some(stored) => Box::pin(version.read(&stored)).await.map(Cow::Owned).map_err(|failure| match failure {
            // The fault is in the object as a whole.
            HookFailure::Unreadable(status) => HookFailure::Unreadable(status.with_cause("", "", "")),
            other => other,
        }),
        None => shown(write.context, version, old).await,
    }
}

/// Checks an object against the hub's schema and CEL rules.
async fn check_schema(
    write: &Attributes<'_>,
    hub: &Served,
    object: &Value,
    errors: &mut FieldErrors,
) -> HookResult<()> {
    let new = shown(write.context, hub, object).await?;
    let old = match stored_as(write, hub).await {
        // It is being repaired, and there is nothing to compare with.
        Err(HookFailure::Unreadable(_)) => None,
        outcome => Some(outcome?).filter(|old| !old.is_null()),
    };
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
            let name = &hub.declared().name;
            error.detail =
                if error.detail.is_empty() { format!("in {name}") } else { format!("{} (in {name})", error.detail) };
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
        let context = write.context;
        let mut mended = None;
        loop {
            let write = Attributes { old: mended.as_ref().or(write.old), ..*write };
            let attempt = async {
                let new = shown(context, version, object).await?;
                let old = match &mended {
                    Some(old) => shown(context, version, old).await?,
                    None => stored_as(&write, version).await?,
                };
                self.call(hook, &write, version, [&new, &old], errors).await
            };
            let failure = match attempt.await {
                Ok(Some(changed)) => {
                    let own = write.target.served.api_version();
                    return version.resource.convert_in_request(context, changed, own).await.map(Some);
                }
                Ok(None) => return Ok(None),
                Err(failure) => failure,
            };
            let Some(old) = recover(Judge::Strategy, &write, object, failure)? else { return Ok(None) };
            mended = Some(old);
        }
    }

    /// The objects, and the one that it returns, are in `version`.
    async fn call(
        &self,
        hook: Hook,
        write: &Attributes<'_>,
        version: &Served,
        [new, old]: [&Value; 2],
        errors: &mut FieldErrors,
    ) -> HookResult<Option<Value>> {
        let context = write.context;
        let (new_text, old_text) = (encode(new).unwrap_or_default(), encode(old));
        let request = request(write, version);
        let mut call = self.begin(context, hook.as_str()).await?;
        match hook {
            Hook::Prepare => {
                let verdict = call.instance.prepare(request, &new_text, old_text.as_ref()).await;
                let Some(reply) = call.decide(write, verdict)? else { return Ok(None) };
                self.accept_change("prepare", version, new, &reply).map(Some)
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
