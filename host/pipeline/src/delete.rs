use std::sync::Arc;

use api::metadata::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER, set_finalizer};
use api::options::{DeleteOptions, Propagation};
use api::{Json, Operation, Result};
use serde_json::Value;
use store::cache::Object;

use model::{Attributes, RequestContext, Served, Target, View};

use crate::Pipeline;
use crate::commit::commit;

/// A collection's objects are deleted this many at a time, so that they share commits.
const CONCURRENT_DELETES: usize = 16;

pub struct Deleted {
    pub view: Arc<View>,
    pub uid: String,
    /// False while finalizers hold the object.
    pub is_gone: bool,
}

impl Pipeline {
    pub async fn delete(&self, context: &RequestContext, target: &Target, options: &DeleteOptions) -> Result<Deleted> {
        loop {
            let stored = target.stored().ok_or_else(|| target.subject().not_found())?;
            let (target, old) = readable(target, &stored).await?;
            if let Some(deleted) = self.attempt_delete(context, &target, &stored, &old, options).await? {
                return Ok(deleted);
            }
        }
    }

    async fn attempt_delete(
        &self,
        context: &RequestContext,
        target: &Target,
        stored: &Arc<Object>,
        old: &Value,
        options: &DeleteOptions,
    ) -> Result<Option<Deleted>> {
        let served = &target.served;
        for (what, wanted, key, hint) in [
            ("UID", &options.uid, "uid", "deleted and then recreated"),
            ("ResourceVersion", &options.resource_version, "resourceVersion", "modified"),
        ] {
            if let Some(wanted) = wanted.as_ref().filter(|wanted| old.meta(key) != *wanted) {
                let why = format!(
                    "the {what} in the precondition ({wanted}) does not match the {what} in record ({}). The object might have been {hint}",
                    old.meta(key).text()
                );
                return Err(served.invalid_subject(&target.name).conflict(why));
            }
        }
        let write =
            Attributes { context, target, operation: Operation::Delete, old: Some(old), dry_run: options.dry_run };
        self.admission.mutate(&write, &mut Value::Null).await?;
        served.strategy().validate_delete(&write, old).await?;
        self.admission.validate(&write, &Value::Null).await?;

        let mut object = old.clone();
        if let Some(propagation) = options.propagation {
            set_finalizer(&mut object, ORPHAN_FINALIZER, propagation == Propagation::Orphan);
            set_finalizer(&mut object, FOREGROUND_FINALIZER, propagation == Propagation::Foreground);
        }
        if !old.is_deleting() {
            served.strategy().begin_delete(&mut object);
        }
        let deleted = |view, is_gone| Deleted { view, uid: old.uid().into(), is_gone };
        if !has_finalizers(served, &object) {
            return Ok(remove(&write, stored).await?.then(|| deleted(View::of(old), true)));
        }
        if !old.is_deleting() {
            object.set_meta("deletionTimestamp", api::time::seconds(context.time));
            object
                .set_meta("deletionGracePeriodSeconds", (!served.strategy().has_own_finalizers(&object)).then_some(0));
            object
                .set_meta("generation", old.meta("generation").as_i64().map(|generation| generation.saturating_add(1)));
        }
        Ok(commit(&write, object, Some(stored), true).await?.map(|view| deleted(view, false)))
    }

    /// Deletes each object as a request of its own would. One refusal does not spare the others; the first is returned.
    pub async fn delete_all(
        &self,
        context: &RequestContext,
        served: &Served,
        objects: &[Arc<Object>],
        options: &DeleteOptions,
    ) -> Result<Vec<Arc<View>>> {
        let mut views = Vec::new();
        let mut refusal = None;
        for batch in objects.chunks(CONCURRENT_DELETES) {
            let mut deletes = Vec::new();
            for object in batch {
                deletes.push(async move {
                    self.delete(
                        &context.fork(),
                        &Target::new(served.clone(), object.namespace(), object.name()),
                        options,
                    )
                    .await
                });
            }
            for (object, outcome) in batch.iter().zip(futures::future::join_all(deletes).await) {
                match outcome {
                    Ok(deleted) => views.push(deleted.view),
                    Err(_) if served.resource.collection.get(&object.key).is_none() => {}
                    Err(status) => refusal = refusal.or(Some(status)),
                }
            }
        }
        refusal.map_or(Ok(views), Err)
    }
}

pub(super) fn has_finalizers(served: &Served, object: &Value) -> bool {
    !object.meta("finalizers").items().is_empty() || served.strategy().has_own_finalizers(object)
}

/// Removes the object from the store. False if another write got in first.
pub(super) async fn remove(write: &Attributes<'_>, stored: &Object) -> Result<bool> {
    write.context.release_held();
    Ok(write.dry_run || write.target.served.resource.backend.delete(&stored.key, stored.revision).await?)
}

/// An object that its plugin cannot convert or default must still be deletable, so it is then taken as it is stored.
async fn readable(target: &Target, stored: &Arc<Object>) -> Result<(Target, Value)> {
    match target.served.read(stored).await {
        Ok(old) => Ok((target.clone(), old)),
        Err(failure) => {
            let old = stored.parse().ok().filter(|_| failure.is_broken()).ok_or(failure)?;
            let served = target.served.resource.at(old["apiVersion"].text()).unwrap_or_else(|| target.served.clone());
            Ok((Target { served, ..target.clone() }, old))
        }
    }
}
