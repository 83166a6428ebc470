use std::sync::Arc;

use api::metadata::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER, set_finalizer};
use api::options::{DeleteOptions, Propagation, parse_revision};
use api::plugin::follow_up::{DeletionTerms, FollowUp};
use api::{Json, Operation, Result, grace_period};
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
    /// False while finalizers or a grace period hold the object.
    pub is_gone: bool,
}

/// An object as a list gave it, and how to tell whether it is still the one that is meant.
#[derive(Clone, Copy)]
struct Listed<'a> {
    seen: &'a Arc<Object>,
    is_same: fn(&Object, &Object) -> bool,
}

impl Pipeline {
    pub async fn delete(&self, context: &RequestContext, target: &Target, options: &DeleteOptions) -> Result<Deleted> {
        self.delete_if(context, target, options, None).await?.ok_or_else(|| target.subject().not_found())
    }

    /// Deletes the object if it is there, and makes no follow-ups: those could go on for ever.
    pub(crate) async fn delete_alone(
        &self,
        context: &RequestContext,
        target: &Target,
        options: &DeleteOptions,
    ) -> Result<()> {
        self.retry_delete(context, target, options, None).await.map(drop)
    }

    /// None if there is no such object, or it is no longer the one that was listed.
    async fn delete_if(
        &self,
        context: &RequestContext,
        target: &Target,
        options: &DeleteOptions,
        listed: Option<Listed<'_>>,
    ) -> Result<Option<Deleted>> {
        let Some((deleted, follow_ups)) = self.retry_delete(context, target, options, listed).await? else {
            return Ok(None);
        };
        if deleted.is_gone && !follow_ups.is_empty() {
            let write = Attributes { dry_run: options.dry_run, ..Attributes::new(context, target, Operation::Delete) };
            Box::pin(self.after_removal(&write, Ok(follow_ups))).await;
        }
        Ok(Some(deleted))
    }

    /// For an object that has gone with its last finalizer.
    pub(crate) async fn after_finalizing(&self, update: &Attributes<'_>) {
        let write = Attributes { operation: Operation::Delete, guards: None, ..*update };
        let terms = write.target.served.strategy().deletion_terms(&write, &DeleteOptions::default()).await;
        self.after_removal(&write, terms.map(|terms| terms.follow_ups).map_err(Into::into)).await;
    }

    /// The object has gone, so the reply must not invite a retry.
    async fn after_removal(&self, write: &Attributes<'_>, follow_ups: Result<Vec<FollowUp>>) {
        if let Err(status) = async { self.follow_up(write, follow_ups?).await }.await {
            write
                .context
                .warn(&format!("{} was deleted, but not all that goes with it: {status}", write.target.subject()));
        }
    }

    async fn retry_delete(
        &self,
        context: &RequestContext,
        target: &Target,
        options: &DeleteOptions,
        listed: Option<Listed<'_>>,
    ) -> Result<Option<(Deleted, Vec<FollowUp>)>> {
        let resource = &target.served.resource;
        let _turn = resource.backend.take_turn(context, target).await;
        let guards = Guards::new(&self.guard_queues);
        let find = async || match listed {
            // To compute each object again could take a list for each.
            Some(Listed { seen, .. }) if resource.is_computed() => Ok(Some(seen.clone())),
            Some(Listed { seen, is_same }) => Ok(target.stored().filter(|now| is_same(seen, now))),
            None => target.current(context).await,
        };
        while let Some(stored) = find().await? {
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
    ) -> Result<Option<(Deleted, Vec<FollowUp>)>> {
        let served = &target.served;
        guards.begin_attempt(served.resource.collection.cache_revision());
        let is_current =
            |sent| parse_revision(sent).is_some_and(|sent| served.resource.backend.is_current(stored, sent));
        let other_version = options.resource_version.as_deref().filter(|sent| !is_current(sent));
        for (what, unmet, key, hint) in [
            ("UID", options.uid.as_deref().filter(|uid| *uid != old.uid()), "uid", "deleted and then recreated"),
            ("ResourceVersion", other_version, "resourceVersion", "modified"),
        ] {
            if let Some(wanted) = unmet {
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
        let terms = served.strategy().deletion_terms(&write, options).await?;
        let deleted = mark_or_remove(&write, stored, options, &terms).await?;
        Ok(deleted.map(|deleted| (deleted, terms.follow_ups)))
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
                    self.delete_if(&context.fork(), &target, options, Some(Listed { seen, is_same })).await
                });
            }
            for outcome in futures::future::join_all(deletes).await {
                match outcome {
                    Ok(deleted) => views.extend(deleted.map(|deleted| deleted.view)),
                    Err(status) if status.is_not_found() && served.resource.is_computed() => {}
                    // Each further batch would wait as long for the same source.
                    Err(status) if status.code > 500 && served.resource.is_computed() => return Err(status),
                    Err(status) => refusal = refusal.or(Some(status)),
                }
            }
            Fences::current().require_holding()?;
        }
        refusal.map_or(Ok(views), Err)
    }
}

/// None if another write got in first.
async fn mark_or_remove(
    write: &Attributes<'_>,
    stored: &Arc<Object>,
    options: &DeleteOptions,
    terms: &DeletionTerms,
) -> Result<Option<Deleted>> {
    let (served, now) = (&write.target.served, write.context.time);
    let old = write.old.unwrap_or(&Value::Null);
    let deleted = |view, is_gone| Deleted { view, uid: old.uid().into(), is_gone };
    if served.resource.is_computed() {
        return Ok(remove(write, stored).await?.then(|| deleted(View::of(old), true)));
    }
    let mut object = old.clone();
    let is_in_grace = grace_period::of(old) > 0;
    if is_in_grace && !grace_period::shorten(&mut object, now, options.grace_period_seconds) {
        return Ok(Some(deleted(View::of(old), false)));
    }
    if let Some(propagation) = options.propagation.or(terms.propagation_policy) {
        set_finalizer(&mut object, ORPHAN_FINALIZER, propagation == Propagation::Orphan);
        set_finalizer(&mut object, FOREGROUND_FINALIZER, propagation == Propagation::Foreground);
    }
    if !old.is_deleting() {
        served.strategy().begin_delete(&mut object);
        let unless_graceful = (!served.strategy().has_own_finalizers(&object)).then_some(0);
        grace_period::begin(&mut object, now, terms.grace_period_seconds.or(unless_graceful));
    }
    if is_held(served, &object) {
        return Ok(commit(write, object, Some(stored)).await?.map(|view| deleted(view, false)));
    }
    // kube-apiserver stores the mark first. One write leaves nothing half done in a crash.
    let is_graceful = is_in_grace || terms.grace_period_seconds.is_some();
    Ok(remove(write, stored).await?.then(|| deleted(View::of(if is_graceful { &object } else { old }), true)))
}

/// Whether an object that is being deleted has yet to wait.
pub(super) fn is_held(served: &Served, object: &Value) -> bool {
    !object.meta("finalizers").items().is_empty()
        || grace_period::of(object) > 0
        || served.strategy().has_own_finalizers(object)
}

/// Removes the object from its backend. False if another write got in first.
pub(super) async fn remove(write: &Attributes<'_>, stored: &Object) -> Result<bool> {
    write.context.release_held();
    if write.dry_run && !write.target.served.resource.is_computed() {
        return Ok(true);
    }
    let Some(guards) = write.guards_for_commit().await else { return Ok(false) };
    write.target.served.resource.backend.delete(write, stored, guards).await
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
