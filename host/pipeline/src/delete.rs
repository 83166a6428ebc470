use std::sync::Arc;

use api::metadata::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER, set_finalizer};
use api::options::{DeleteOptions, Propagation};
use api::{Json, Operation, Result};
use serde_json::Value;
use store::cache::Object;

use model::{Attributes, Fences, Guards, RequestContext, Served, Target, View};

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
        self.delete_if(context, target, options, |_| true).await?.ok_or_else(|| target.subject().not_found())
    }

    /// None if there is no such object, or it is not one that `is_meant` accepts.
    async fn delete_if(
        &self,
        context: &RequestContext,
        target: &Target,
        options: &DeleteOptions,
        is_meant: impl Fn(&Object) -> bool,
    ) -> Result<Option<Deleted>> {
        let guards = Guards::new(&self.guard_queues);
        while let Some(stored) = target.stored().filter(|stored| is_meant(stored)) {
            let (target, old) = readable(target, &stored).await?;
            if let Some(deleted) = self.attempt_delete(context, &target, &stored, &old, options, &guards).await? {
                return Ok(Some(deleted));
            }
        }
        Ok(None)
    }

    async fn attempt_delete(
        &self,
        context: &RequestContext,
        target: &Target,
        stored: &Arc<Object>,
        old: &Value,
        options: &DeleteOptions,
        guards: &Guards<'_>,
    ) -> Result<Option<Deleted>> {
        let served = &target.served;
        guards.begin_attempt(served.resource.collection.cache_revision());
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
        let write = Attributes {
            context,
            target,
            operation: Operation::Delete,
            old: Some(old),
            dry_run: options.dry_run,
            guards: Some(guards),
        };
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
        Ok(commit(&write, object, Some(stored)).await?.map(|view| deleted(view, false)))
    }

    /// Deletes each object as a request of its own would, unless it has been replaced by another of its name.
    /// One refusal does not spare the others, and the first is returned.
    pub async fn delete_all(
        &self,
        context: &RequestContext,
        served: &Served,
        objects: &[Arc<Object>],
        options: &DeleteOptions,
    ) -> Result<Vec<Arc<View>>> {
        let is_same =
            |seen: &Object, now: &Object| seen.revision == now.revision || seen.value().uid() == now.value().uid();
        self.delete_each(context, served, objects, options, is_same).await
    }

    /// As [`Self::delete_all`], for a controller: it spares an object that has changed in any way since it was seen.
    pub async fn delete_unchanged(
        &self,
        context: &RequestContext,
        served: &Served,
        objects: &[Arc<Object>],
        options: &DeleteOptions,
    ) -> Result<()> {
        self.delete_each(context, served, objects, options, |seen, now| seen.revision == now.revision).await.map(drop)
    }

    async fn delete_each(
        &self,
        context: &RequestContext,
        served: &Served,
        objects: &[Arc<Object>],
        options: &DeleteOptions,
        is_same: fn(&Object, &Object) -> bool,
    ) -> Result<Vec<Arc<View>>> {
        let mut views = Vec::new();
        let mut refusal = None;
        for batch in objects.chunks(CONCURRENT_DELETES) {
            let mut deletes = Vec::new();
            for seen in batch {
                let target = Target::new(served.clone(), seen.namespace(), seen.name());
                deletes.push(async move {
                    self.delete_if(&context.fork(), &target, options, |now| is_same(seen, now)).await
                });
            }
            for outcome in futures::future::join_all(deletes).await {
                match outcome {
                    Ok(deleted) => views.extend(deleted.map(|deleted| deleted.view)),
                    Err(status) => refusal = refusal.or(Some(status)),
                }
            }
            Fences::current().require_holding()?;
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
    if write.dry_run {
        return Ok(true);
    }
    let Some(guards) = write.guards_for_commit().await else { return Ok(false) };
    write.target.served.resource.backend.delete(&stored.key, stored.revision, guards).await
}

/// An object that its plugin cannot convert or default must still be deletable, so it is then taken as it is stored.
/// A CRD's is kept, as on kube-apiserver: its webhook may only be down for a moment.
async fn readable(target: &Target, stored: &Arc<Object>) -> Result<(Target, Value)> {
    match target.served.read(stored).await {
        Ok(old) => Ok((target.clone(), old)),
        Err(failure) => {
            let is_crd = matches!(target.served.resource.origin, model::Origin::Crd { .. });
            let old = stored.parse().ok().filter(|_| failure.is_broken() && !is_crd).ok_or(failure)?;
            let served = target.served.resource.at(old["apiVersion"].text()).unwrap_or_else(|| target.served.clone());
            Ok((Target { served, ..target.clone() }, old))
        }
    }
}
