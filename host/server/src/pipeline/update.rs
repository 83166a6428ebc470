use std::sync::Arc;

use api::options::{WriteOptions, parse_revision};
use api::{FieldErrors, Json, Result};
use serde_json::Value;
use store::cache::Object;

use super::commit::{Written, commit};
use super::create::attempt_create;
use super::{Change, admit, delete};
use crate::call::{Call, Target};
use crate::catalog::View;
use crate::strategy::{CREATE, Outcome, UPDATE, Write};

/// Changes an object. If another write gets in first, everything runs again on the newer object.
pub async fn update(call: &Call, target: &Target, change: &Change<'_>, options: &WriteOptions) -> Result<Written> {
    loop {
        let written = match target.stored() {
            Some(stored) => attempt_update(call, target, &stored, change, options).await?,
            None => Box::pin(create_instead(call, target, change, options)).await?,
        };
        if let Some(written) = written {
            return Ok(written);
        }
    }
}

pub(super) fn own_options() -> WriteOptions {
    WriteOptions { manager: "wasm-apiserver".into(), ..WriteOptions::default() }
}

/// A controller's change to an object. One that has gone needs none.
pub async fn edit(call: &Call, target: &Target, edit: impl Fn(&mut Value) + Sync) -> Result<()> {
    match Box::pin(update(call, target, &Change::Edit(&edit), &own_options())).await {
        Err(status) if status.code != 404 => Err(status),
        _ => Ok(()),
    }
}

/// Writes an object back unchanged, so that it is stored in the present storage version. A newer write wins.
pub async fn rewrite(call: &Call, target: Target, stored: &Arc<Object>) -> Result<()> {
    let write = Write { call, target: &target, operation: UPDATE, old: None, dry_run: false };
    commit(&write, target.served.read(stored).await?, Some(stored), true).await.map(drop)
}

async fn create_instead(
    call: &Call,
    target: &Target,
    change: &Change<'_>,
    options: &WriteOptions,
) -> Result<Option<Written>> {
    let served = &target.served;
    let may_create = matches!(change, Change::Apply(_))
        || (matches!(change, Change::Replace(_)) && served.resource.habits.creates_on_update);
    if !may_create || !target.subresource.is_empty() {
        return Err(target.subject().not_found());
    }
    call.require(&api::request::Action::on("create", served.group(), served.plural(), &target.namespace, &target.name))
        .await?;
    let write = Write { call, target, operation: CREATE, old: None, dry_run: options.dry_run };
    let mut object = change.propose(&write, options).await?.object.unwrap_or_default();
    if !object.uid().is_empty() {
        return Err(target.subject().conflict(format!(
            "uid mismatch: the provided object specified UID {}, and no existing object was found",
            object.uid()
        )));
    }
    object.set_meta("resourceVersion", Value::Null);
    attempt_create(call, target, object, options.dry_run).await
}

async fn attempt_update(
    call: &Call,
    target: &Target,
    stored: &Arc<Object>,
    change: &Change<'_>,
    options: &WriteOptions,
) -> Result<Option<Written>> {
    let old = target.served.read(stored).await?;
    let write = Write { call, target, operation: UPDATE, old: Some(&old), dry_run: options.dry_run };
    let Outcome { reply, object } = change.propose(&write, options).await?;
    let answer = |view| Written {
        view: reply.as_ref().map_or(view, |reply| Arc::new(View(reply.to_string().into()))),
        created: false,
    };
    let Some(mut object) = object else { return Ok(Some(answer(View::of(&old)))) };
    check_preconditions(target, &object, &old, stored, matches!(change, Change::Replace(_)))?;
    let was_prepared = admit(&write, &mut object).await?;
    if old.is_deleting() && !delete::is_held(&target.served, &object) {
        return Ok(delete::remove(&write, stored).await?.then(|| answer(View::of(&object))));
    }
    Ok(commit(&write, object, Some(stored), was_prepared).await?.map(answer))
}

fn check_preconditions(
    target: &Target,
    object: &Value,
    old: &Value,
    stored: &Object,
    is_replacement: bool,
) -> Result<()> {
    if is_replacement && !object.uid().is_empty() && object.uid() != old.uid() {
        return Err(target.subject().conflict(format!(
            "Precondition failed: UID in precondition: {}, UID in object meta: {}",
            object.uid(),
            old.uid()
        )));
    }
    let (sent, mut errors) = (object.meta("resourceVersion").text(), FieldErrors::default());
    match parse_revision(sent) {
        Some(0) if target.served.resource.habits.updates_blindly => {}
        Some(0) => errors.invalid("metadata.resourceVersion", 0, "must be specified for an update"),
        Some(revision) if revision == stored.revision => {}
        Some(_) => return Err(target.subject().modified()),
        None => errors.invalid("metadata.resourceVersion", sent, "must be a number"),
    }
    errors.finish(target.subject())
}
