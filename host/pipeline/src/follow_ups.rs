//! The writes that a hook asks for besides its own, such as an eviction's. No admission or hook sees an update.

use api::metadata::keep_identity;
use api::options::{DeleteOptions, Query};
use api::plugin::follow_up::FollowUp;
use api::{FieldErrors, Json, Operation, Result, Status};
use serde_json::Value;

use model::{Attributes, RequestContext, Target};

use crate::Pipeline;
use crate::commit::commit;

impl Pipeline {
    /// Makes them in order. False if an object has changed since the hook read it, and the rest are then not made.
    pub(crate) async fn follow_up(&self, write: &Attributes<'_>, follow_ups: Vec<FollowUp>) -> Result<bool> {
        write.context.release_held();
        let mut context = write.context.fork();
        context.is_internal = true;
        let mut last_update = None;
        for follow_up in follow_ups.into_iter().filter(|_| !write.dry_run) {
            let FollowUp { group, version, resource, name, update, delete } = follow_up;
            let origin = &write.target.served.resource.origin;
            let own = context.catalog.resource(&group, &resource).filter(|own| own.origin == *origin);
            let served = own.and_then(|own| own.version(&version)).ok_or_else(Status::no_route)?;
            let namespace = if served.is_namespaced() { write.target.namespace.as_str() } else { "" };
            let target = Target::new(served, namespace, &name);
            let place = (group, resource, name);
            if let Some(object) = update {
                let Some(revision) = replace(&context, &target, object).await? else { return Ok(false) };
                last_update = Some((place, revision));
                continue;
            }
            let mut options = DeleteOptions::parse(&Query::default(), delete.as_ref())?;
            // The hook decided on the object that it has just updated, and on no later one.
            let updated = last_update.take().filter(|(updated, _)| *updated == place);
            let is_chained = updated.is_some();
            options.resource_version = updated.map(|(_, revision)| revision).or(options.resource_version);
            match Box::pin(self.delete_alone(&context, &target, &options)).await {
                Err(status) if status.is_conflict() && is_chained => return Ok(false),
                outcome => outcome?,
            }
        }
        Ok(true)
    }
}

/// Returns the new `resourceVersion`, or none if the object is no longer the one that was read.
async fn replace(context: &RequestContext, target: &Target, mut object: Value) -> Result<Option<String>> {
    let served = &target.served;
    let read = object.meta("resourceVersion").text();
    let Some(stored) = target.stored().filter(|stored| stored.revision.to_string() == read) else { return Ok(None) };
    let old = served.read(&stored).await?;
    keep_identity(&old, &mut object).map_err(|problem| Status::internal(format!("a plugin's write: {problem}")))?;
    if !served.resource.is_typed() {
        served.prune(&mut object).map_err(Status::internal)?;
    }
    let mut errors = FieldErrors::default();
    api::metadata::validate(&object, served.resource.options.validate_name, served.is_namespaced(), &mut errors);
    served.schema().validate(&object, Some(&old), &mut errors);
    errors.finish(served.invalid_subject(&target.name))?;
    let write = Attributes { old: Some(&old), ..Attributes::new(context, target, Operation::Update) };
    let written = commit(&write, object, Some(&stored)).await?.map(|view| view.parse()).transpose()?;
    Ok(written.map(|object| object.meta("resourceVersion").text().to_owned()))
}
