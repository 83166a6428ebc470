use api::encoding::Parsed;
use api::options::{FieldValidation, WriteOptions, parse_revision};
use api::{Json, Operation, Result, Status, names};
use serde_json::Value;

use model::{Attributes, Guards, Origin, RequestContext, Served, Target, View};

use crate::admit::{admit, mutate};
use crate::commit::{Written, commit};
use crate::conform::{Arrival, conform};
use crate::{Pipeline, ownership};

/// How many generated names are tried before giving up.
const NAME_ATTEMPTS: usize = 8;

fn already_exists(target: &Target) -> Status {
    let mut refusal = target.subject().already_exists();
    if target.stored().is_some_and(|stored| stored.is_deleting) {
        refusal.message.insert_str(0, "object is being deleted: ");
    }
    refusal
}

impl Pipeline {
    pub async fn create(
        &self,
        context: &RequestContext,
        target: &Target,
        sent: Parsed,
        options: &WriteOptions,
    ) -> Result<Written> {
        let mut object = sent.value;
        conform(
            context,
            target,
            &mut object,
            Arrival { duplicates: &sent.duplicates, is_applied: false },
            options.validation,
        )
        .await?;
        ["deletionTimestamp", "deletionGracePeriodSeconds"].iter().for_each(|key| object.set_meta(key, Value::Null));
        ownership::record(target, options, None, &mut object).await;
        let resource = &target.served.resource;
        if !resource.is_stored() && !resource.is_computed() {
            let write = Attributes { dry_run: options.dry_run, ..Attributes::new(context, target, Operation::Create) };
            return Ok(Written {
                view: View::of(&target.served.strategy().answer(&write, object).await?),
                created: true,
            });
        }

        let prefix = object.meta("generateName").text().to_owned();
        let attempts = if object.name().is_empty() && !prefix.is_empty() { NAME_ATTEMPTS } else { 1 };
        let mut target = Target { is_name_generated: attempts > 1, ..target.clone() };
        for attempt in 1..=attempts {
            if attempts > 1 {
                object.set_meta("name", names::generate(&prefix));
            }
            target.name = object.name().into();
            let candidate = if attempt < attempts { object.clone() } else { object.take() };
            let _turn = resource.backend.take_turn(context, &target).await;
            if let Some(written) = self.attempt_create(context, &target, candidate, options.dry_run).await? {
                return Ok(written);
            }
        }
        Err(already_exists(&target))
    }

    /// Creates one of the server's own objects, unless it is there already.
    pub async fn create_if_absent(&self, context: &RequestContext, target: &Target, mut object: Value) -> Result<()> {
        if target.stored().is_some() {
            return Ok(());
        }
        object.set_meta("name", target.name.as_str());
        let options = WriteOptions { validation: FieldValidation::Strict, ..ownership::internal_write_options() };
        match self.create(context, target, Parsed { value: object, duplicates: Vec::new() }, &options).await {
            Err(status) if !status.is_conflict() => Err(status),
            _ => Ok(()),
        }
    }

    /// None if the name is taken.
    pub(crate) async fn attempt_create(
        &self,
        context: &RequestContext,
        target: &Target,
        mut object: Value,
        dry_run: bool,
    ) -> Result<Option<Written>> {
        if target.served.resource.origin == (Origin::Crd { is_deleting: true }) {
            return Err(Status {
                message: "create not allowed while custom resource definition is terminating".into(),
                ..target.subject().forbidden("")
            });
        }
        let guards = Guards::new(&self.guard_queues);
        let write =
            Attributes { dry_run, guards: Some(&guards), ..Attributes::new(context, target, Operation::Create) };
        let may_guard = target.served.strategy().may_guard()
            || context.catalog.admission_plugins.iter().any(|plugin| plugin.may_guard());
        loop {
            guards.begin_attempt(target.served.resource.collection.cache_revision());
            let candidate = if may_guard { object.clone() } else { object.take() };
            let written = self.mutate_and_store(write, candidate).await?;
            if written.is_some() || !guards.may_have_conflicted() {
                return Ok(written);
            }
        }
    }

    async fn mutate_and_store(&self, write: Attributes<'_>, mut object: Value) -> Result<Option<Written>> {
        let target = write.target;
        mutate(&self.admission, &write, &mut object).await?;
        if object.name() == target.name {
            return self.admit_and_store(write, object).await;
        }
        // A webhook has chosen the name, so trying again would only get the same one.
        let target = &Target::new(target.served.clone(), &target.namespace, object.name());
        let written = Box::pin(self.admit_and_store(Attributes { target, ..write }, object)).await?;
        if written.is_none() && !write.guards.is_some_and(Guards::may_have_conflicted) {
            return Err(already_exists(target));
        }
        Ok(written)
    }

    async fn admit_and_store(&self, write: Attributes<'_>, mut object: Value) -> Result<Option<Written>> {
        let Attributes { target, dry_run, .. } = write;
        let has_revision = !["", "0"].contains(&object.meta("resourceVersion").text());
        admit(&self.admission, &write, &mut object).await?;
        if has_revision {
            // kube-apiserver also answers this with a 500 that has no reason.
            return Err(Status {
                code: 500,
                message: "resourceVersion should not be set on objects to be created".into(),
                ..Status::default()
            });
        }
        if target.current(write.context).await?.is_some() {
            // kube-apiserver reports a conversion that fails before a name that is taken.
            let resource = &target.served.resource;
            Box::pin(resource.convert_in_request(write.context, object, &resource.stored_as)).await?;
            return Ok(None);
        }
        let Some(view) = commit(&write, object, None).await? else { return Ok(None) };
        if !dry_run && target.served.resource.is_stored() {
            self.confirm_create(&write, &view).await?;
        }
        Ok(Some(Written { view, created: true }))
    }

    /// If the namespace or the resource began to go while the object was on its way to the store, their controller may
    /// already have found them empty. The create is then undone, so that nothing outlives them.
    async fn confirm_create(&self, write: &Attributes<'_>, created: &View) -> Result<()> {
        let target = write.target;
        let refusal = match self.admission.confirm_create(write).await {
            Err(refusal) => refusal,
            Ok(()) if self.is_withdrawn(&target.served) => Status::no_route(),
            Ok(()) => return Ok(()),
        };
        let revision = parse_revision(created.parse()?.meta("resourceVersion").text()).unwrap_or_default();
        let created = store::cache::Object::new(&target.key(), revision, &created.0);
        match target.served.resource.backend.delete(write, &created, store::Guards::default()).await {
            Ok(true) => Err(refusal),
            // Someone has seen the object and acted on it, so the create has happened.
            Ok(false) => Ok(()),
            Err(status) => {
                Err(Status::internal(format!("the object may have been stored, although {refusal}: {status}")))
            }
        }
    }

    /// Whether a resource is being deleted, or is no longer served.
    fn is_withdrawn(&self, served: &Served) -> bool {
        let catalog = self.catalog();
        match catalog.resource(served.group(), served.plural()) {
            Some(resource) => resource.origin == (Origin::Crd { is_deleting: true }),
            None => catalog.absence(served.group(), served.plural()).is_none(),
        }
    }
}

/// Stores an object for a test to start from. It is pruned and defaulted, and neither admission nor validation sees it.
pub async fn store_unchecked(context: &RequestContext, target: &Target, mut object: Value) -> Result<()> {
    if target.name.is_empty() {
        return Err(Status::bad_request("it needs a metadata.name"));
    }
    conform(context, target, &mut object, Arrival::default(), FieldValidation::Strict).await?;
    let metadata = object.at("metadata");
    metadata.set_default("uid", uuid::Uuid::new_v4().to_string());
    metadata.set_default("creationTimestamp", api::time::seconds(context.time));
    metadata.set_default("generation", target.served.resource.options.tracks_generation.then_some(1));
    let write = Attributes::new(context, target, Operation::Create);
    commit(&write, object, target.stored().as_ref()).await.map(drop)
}
