//! A computed resource, as the pipeline sees it.

use std::sync::Arc;
use std::time::Duration;

use api::definition::{BackendHook, ComputedDefinition};
use api::options::ListOptions;
use api::selector::{FieldSelector, FieldTerm};
use api::{Json, Result, Status, names};
use async_trait::async_trait;
use bytes::Bytes;
use model::{Attributes, Backend, Catalog, CatalogSource, Contents, RequestContext, Target};
use runtime::BackendCall;
use serde_json::Value;
use store::cache::{Collection, Object};
use store::{Guards, Revision};
use tokio::sync::OwnedMutexGuard;

use super::accept::{Item, is_name, only, source_version};
use super::answer::Answer;
use super::call::Call;
use super::inquiries::{INQUIRY_BYTES, Inquiry};
use super::mirror::{Mirror, Update};
use super::question::Question;
use super::refresh::Watched;
use super::{Computation, revisions};
use crate::plugins::serving::request;

#[derive(Clone)]
pub struct ComputedBackend {
    pub(super) computation: Arc<Computation>,
    pub(super) definition: Arc<ComputedDefinition>,
    nothing: Arc<Collection>,
}

/// Text from a path that no object could have never reaches the plugin.
fn could_exist(target: &Target) -> bool {
    (target.name.is_empty() || is_name(&target.name)) && is_namespace_or_none(&target.namespace)
}

/// The same goes for text from a field selector.
fn could_match(term: &FieldTerm) -> bool {
    match term.field.as_str() {
        "metadata.name" if term.equal => is_name(&term.value),
        "metadata.namespace" if term.equal => is_namespace_or_none(&term.value),
        _ => true,
    }
}

fn is_namespace_or_none(text: &str) -> bool {
    text.is_empty() || names::dns_label(text).is_empty()
}

fn turn_key(target: &Target) -> String {
    [target.served.group(), target.served.plural(), &target.key()].join("/")
}

/// Passes on an answer's warnings, and its failure.
fn deliver<'a>(context: &RequestContext, answer: &'a Answer) -> Result<&'a [Item]> {
    answer.warnings.iter().for_each(|warning| context.warn(warning));
    answer.items.as_deref().map_err(Clone::clone)
}

impl ComputedBackend {
    pub fn new(computation: Arc<Computation>, definition: ComputedDefinition) -> Self {
        Self { computation, definition: Arc::new(definition), nothing: Mirror::empty().collection }
    }

    /// None if the resource has no cache.
    fn lifetime(&self) -> Option<Duration> {
        self.definition.cache.map(|cache| Duration::from_secs_f64(cache.seconds))
    }

    fn inquiry(&self, question: &Question) -> Arc<Inquiry> {
        self.computation.inquiries.of(question, self.lifetime().unwrap_or_default())
    }

    /// Answers a question, and leaves a list in the inquiry's mirror.
    pub(super) async fn answer_into(
        &self,
        catalog: &Arc<Catalog>,
        question: &Question,
        inquiry: &Inquiry,
        may_reuse: bool,
    ) -> Arc<Answer> {
        let computation = &*self.computation;
        let before = inquiry.bytes();
        let answer = match self.lifetime().filter(|_| may_reuse) {
            Some(lifetime) => computation.ask_or_reuse(catalog, question, &inquiry.cached, lifetime).await,
            None => Arc::new(computation.ask(catalog, question).await),
        };
        if let (Ok(items), Some(_)) = (&answer.items, &question.selection) {
            let single = question.single_key().map(|key| only(items, &key));
            let update = Update {
                sequence: answer.basis.sequence,
                items: single.unwrap_or(items),
                is_single: single.is_some(),
                revision_of: &|item, floor| {
                    computation.revisions.of(question.revision_id(&item.key), item.digest, floor)
                },
                annotate: &|item, object| item.annotate(question.served(), object),
            };
            fairness::blocking_if_large(answer.bytes, || inquiry.mirror.get_or_init(Mirror::default).apply(&update));
            inquiry.note_mirrored(&answer.basis);
        }
        computation.inquiries.note_growth(INQUIRY_BYTES + inquiry.bytes().saturating_sub(before));
        answer
    }

    fn object(&self, question: &Question, item: &Item) -> Arc<Object> {
        let revision = self.computation.revisions.of(question.revision_id(&item.key), item.digest, 0);
        let object = Object::new(&item.key, revision, &item.json);
        item.annotate(question.served(), &object);
        Arc::new(object)
    }

    async fn contents(
        &self,
        context: &RequestContext,
        target: &Target,
        options: &ListOptions,
        at: Revision,
        catalogs: Option<&Arc<dyn CatalogSource>>,
    ) -> Result<Contents> {
        if context.is_housekeeping || !could_exist(target) || !options.fields.0.iter().all(could_match) {
            return Ok(Contents { collection: self.nothing.clone(), at: Some(at), refresher: None });
        }
        let question = Question::list(context, target, options);
        let inquiry = self.inquiry(&question);
        let located = || {
            let mirror = inquiry.mirror.get()?;
            let at = if at == 0 { Some(0) } else { mirror.locate(at) };
            Some(Contents { collection: mirror.collection.clone(), at, refresher: None })
        };
        // A later page costs no call.
        if let Some(known) = located().filter(|known| at > 0 && known.at.is_some() && catalogs.is_none()) {
            return Ok(known);
        }
        context.release_held();
        let answer = self.answer_into(&context.catalog, &question, &inquiry, context.verb.is_read()).await;
        deliver(context, &answer)?;
        let mut contents = located().ok_or_else(|| Status::internal("the list was not kept"))?;
        if let Some(catalogs) = catalogs.cloned() {
            let watched =
                Watched { backend: self.clone(), question, inquiry, catalogs, catalog: context.catalog.clone() };
            contents.refresher = Some(watched.follow(&context.user.name)?);
        }
        Ok(contents)
    }

    /// Runs a hook that writes, to its end even if the client goes away.
    async fn write(&self, write: &Attributes<'_>, hook: BackendHook, arguments: BackendCall) -> Result<Vec<Item>> {
        let Attributes { context, target, dry_run, .. } = *write;
        let computation = self.computation.clone();
        if !self.definition.has(hook) {
            return Err(target.subject().unsupported_verb(hook.as_str()));
        }
        if computation.is_monitored && !dry_run && self.definition.is_readable() {
            let why = format!("plugin {:?} is in monitor mode, and writes nothing", computation.hooks.name);
            return Err(target.subject().forbidden(why));
        }
        let is_review = !self.definition.is_readable();
        let running = if is_review { None } else { Some(computation.running_writes.lock(turn_key(target)).await) };
        let served = target.served.resource.storage_version();
        let mut request = request(write, &served);
        request.dry_run |= computation.is_monitored;
        let target = Target { served, ..target.clone() };
        let (hooks, catalog) = (computation.hooks.clone(), context.catalog.clone());
        let call = Call { hooks, catalog, target, tenant: context.tenant, request, arguments };
        // A review changes nothing that a read could show.
        let outdates = !dry_run && !is_review;
        let task = tokio::spawn(async move {
            let called = call.run(&Arc::default()).await;
            computation.writes.send_if_modified(|count| {
                *count += u64::from(outdates);
                outdates
            });
            drop(running);
            called
        });
        let called = task.await.map_err(Status::internal)?;
        called.warnings.iter().for_each(|warning| context.warn(warning));
        called.items
    }
}

/// An object as the plugin's hooks get it, with the `resourceVersion` that its source gave.
fn for_source(write: &Attributes<'_>, json: &[u8], stored: Option<&Object>) -> Result<String> {
    let mut object: Value = api::encoding::json::parse_stored(json).map_err(Status::internal)?;
    object.set_meta("resourceVersion", stored.and_then(|stored| source_version(&write.target.served, stored)));
    Ok(object.to_string())
}

#[async_trait]
impl Backend for ComputedBackend {
    fn collection(&self) -> &Arc<Collection> {
        &self.nothing
    }

    /// A read is as recent as the source, or as the cache that the manifest asks for.
    async fn wait_for(&self, _: Revision) -> Result<()> {
        Ok(())
    }

    async fn get(&self, context: &RequestContext, target: &Target) -> Result<Option<Arc<Object>>> {
        if !self.definition.is_readable() || target.name.is_empty() || !could_exist(target) {
            return Ok(None);
        }
        let question = if self.definition.has(BackendHook::Get) {
            Question::get(context, target)
        } else {
            let named = FieldTerm { field: "metadata.name".into(), equal: true, value: target.name.clone() };
            Question::list(
                context,
                target,
                &ListOptions { fields: FieldSelector(vec![named]), ..ListOptions::default() },
            )
        };
        context.release_held();
        // A write must start from the object as it is.
        let answer = if self.lifetime().is_some() && context.verb.is_read() {
            Box::pin(self.answer_into(&context.catalog, &question, &self.inquiry(&question), true)).await
        } else {
            Arc::new(self.computation.ask(&context.catalog, &question).await)
        };
        Ok(only(deliver(context, &answer)?, &target.key()).first().map(|item| self.object(&question, item)))
    }

    async fn list(
        &self,
        context: &RequestContext,
        target: &Target,
        options: &ListOptions,
        at: Revision,
    ) -> Result<Contents> {
        self.contents(context, target, options, at, None).await
    }

    async fn watch(
        &self,
        context: &RequestContext,
        target: &Target,
        options: &ListOptions,
        at: Revision,
        catalogs: &Arc<dyn CatalogSource>,
    ) -> Result<Contents> {
        self.contents(context, target, options, at, Some(catalogs)).await
    }

    fn is_current(&self, stored: &Object, revision: Revision) -> bool {
        revisions::stands_for(revision, stored.revision as u64)
    }

    async fn take_turn(&self, context: &RequestContext, target: &Target) -> Option<OwnedMutexGuard<()>> {
        self.definition.is_readable().then(|| context.release_held())?;
        let turn = self.computation.turns.lock(turn_key(target)).await;
        drop(self.computation.running_writes.lock(turn_key(target)).await);
        Some(turn)
    }

    async fn put(
        &self,
        write: &Attributes<'_>,
        object: Bytes,
        stored: Option<&Arc<Object>>,
        _: Guards,
    ) -> Result<Option<Arc<Object>>> {
        let stored = stored.map(|stored| &**stored);
        let object = for_source(write, &object, stored)?;
        let (hook, arguments) = match stored {
            Some(old) => {
                (BackendHook::Update, BackendCall::Update { object, old: for_source(write, &old.json, stored)? })
            }
            None => (BackendHook::Create, BackendCall::Create { object }),
        };
        let item = self.write(write, hook, arguments).await?.pop().ok_or_else(|| Status::internal("no object came"))?;
        let question = Question::get(write.context, write.target);
        if write.dry_run || !self.definition.is_readable() {
            return Ok(Some(Arc::new(Object::new(&item.key, stored.map_or(0, |stored| stored.revision), &item.json))));
        }
        Ok(Some(self.object(&question, &item)))
    }

    async fn delete(&self, write: &Attributes<'_>, stored: &Object, _: Guards) -> Result<bool> {
        let object = for_source(write, &stored.json, Some(stored))?;
        self.write(write, BackendHook::Delete, BackendCall::Delete { object }).await.map(|_| true)
    }
}
