use std::sync::Arc;

use api::options::{WriteOptions, parse_revision};
use api::request::Action;
use api::{FieldErrors, Json, Operation, Result, Verb};
use serde_json::Value;
use store::cache::Object;

use model::{Attributes, Guards, RequestContext, SubresourceResult, Target, View};

use crate::admit::{admit, mutate};
use crate::commit::{Written, commit};
use crate::ownership::internal_write_options;
use crate::{Change, Pipeline, delete};

impl Pipeline {
    /// Changes an object. If another write gets in first, everything runs again on the newer object.
    pub async fn update(
        &self,
        context: &RequestContext,
        target: &Target,
        change: &Change<'_>,
        options: &WriteOptions,
    ) -> Result<Written> {
        let _turn = target.served.resource.backend.take_turn(context, target).await;
        let mut guards = Guards::new(&self.guard_queues);
        loop {
            let written = match target.current(context).await? {
                Some(stored) => self.attempt_update(context, target, &stored, change, options, &guards).await?,
                None => {
                    // The create has guards of its own, and would queue behind these.
                    guards = Guards::new(&self.guard_queues);
                    Box::pin(self.create_on_update(context, target, change, options)).await?
                }
            };
            if let Some(written) = written {
                return Ok(written);
            }
        }
    }

    /// Makes a controller's change to an object. It succeeds if the object has gone.
    pub async fn edit(
        &self,
        context: &RequestContext,
        target: &Target,
        edit: impl Fn(&mut Value) + Sync,
    ) -> Result<()> {
        match Box::pin(self.update(context, target, &Change::Edit(&edit), &internal_write_options())).await {
            Err(_) if target.stored().is_none() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn create_on_update(
        &self,
        context: &RequestContext,
        target: &Target,
        change: &Change<'_>,
        options: &WriteOptions,
    ) -> Result<Option<Written>> {
        let served = &target.served;
        let may_create = matches!(change, Change::Apply(_))
            || (matches!(change, Change::Replace(_)) && served.resource.options.allow_create_on_update);
        if !may_create || !target.subresource.is_none() || !served.resource.verbs.contains(&Verb::Create) {
            return Err(target.subject().not_found());
        }
        let action = Action::on(Verb::Create, served.group(), served.plural(), &target.namespace, &target.name);
        self.authorizer.require(&context.user, &action).await?;
        let write = Attributes { dry_run: options.dry_run, ..Attributes::new(context, target, Operation::Create) };
        let mut object = change.propose(&self.admission, &write, options).await?.object.unwrap_or_default();
        if !object.uid().is_empty() {
            return Err(target.subject().conflict(format!(
                "uid mismatch: the provided object specified uid {}, and no existing object was found",
                object.uid()
            )));
        }
        object.set_meta("resourceVersion", Value::Null);
        self.attempt_create(context, target, object, options.dry_run).await
    }

    async fn attempt_update(
        &self,
        context: &RequestContext,
        target: &Target,
        stored: &Arc<Object>,
        change: &Change<'_>,
        options: &WriteOptions,
        guards: &Guards<'_>,
    ) -> Result<Option<Written>> {
        let seen = target.served.resource.collection.cache_revision();
        guards.begin_attempt(seen);
        let old = target.served.read(stored).await?;
        let write = Attributes {
            context,
            target,
            operation: Operation::Update,
            old: Some(&old),
            dry_run: options.dry_run,
            guards: Some(guards),
        };
        let SubresourceResult { reply, object, follow_ups } = change.propose(&self.admission, &write, options).await?;
        if !follow_ups.is_empty() && !Box::pin(self.follow_up(&write, follow_ups)).await? {
            // With nothing new to read, the hook would only ask for the same again.
            let has_news = target.served.resource.collection.cache_revision() > seen;
            return if has_news { Ok(None) } else { Err(target.subject().modified()) };
        }
        let answer = |view| Written {
            view: reply.as_ref().map_or(view, |reply| Arc::new(View(reply.to_string().into()))),
            created: false,
        };
        let Some(mut object) = object else { return Ok(Some(answer(View::of(&old)))) };
        check_preconditions(target, &object, &old, stored, matches!(change, Change::Replace(_)))?;
        mutate(&self.admission, &write, &mut object).await?;
        admit(&self.admission, &write, &mut object).await?;
        if old.is_deleting() && !target.served.resource.is_computed() && !delete::is_held(&target.served, &object) {
            let is_removed = delete::remove(&write, stored).await?;
            if is_removed && target.served.resource.definition.strategy.deletion_terms {
                Box::pin(self.after_finalizing(&write)).await;
            }
            return Ok(is_removed.then(|| answer(View::of(&object))));
        }
        Ok(commit(&write, object, Some(stored)).await?.map(answer))
    }
}

/// Writes an object back unchanged, so that it is stored in the present storage version. A newer write wins.
pub async fn rewrite(context: &RequestContext, target: Target, stored: &Arc<Object>) -> Result<()> {
    let write = Attributes::new(context, &target, Operation::Update);
    commit(&write, target.served.read(stored).await?, Some(stored)).await.map(drop)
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
    let sent = object.meta("resourceVersion").text();
    let mut errors = FieldErrors::default();
    match parse_revision(sent) {
        Some(0) if target.served.resource.options.allow_unconditional_update => {}
        Some(0) => errors.invalid("metadata.resourceVersion", 0, "must be specified for an update"),
        Some(revision) if target.served.resource.backend.is_current(stored, revision) => {}
        Some(_) => return Err(target.subject().modified()),
        None => errors.invalid("metadata.resourceVersion", sent, "must be a number"),
    }
    errors.finish(target.subject())
}
