//! A plugin as the strategy of its resources.

use std::time::Instant;

use super::hooks::{Hooks, MESSAGE_BYTES, encode, request};
use super::rules::{shown, versions_with};
use api::definition::Hook;
use api::encoding::Outline;
use api::encoding::json::parse_stored;
use api::manifest::Interface;
use api::options::DeleteOptions;
use api::plugin::follow_up::DeletionTerms;
use api::{FieldErrors, Json, Verb};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use model::{
    Attributes, Fields, HookFailure, HookResult, RequestContext, Served, Strategy, SubresourceResult,
    accept_conversion, set_api_version,
};
use runtime::{Fault, Instance};
use serde_json::{Value, json};

type Batch<T> = Result<Vec<Result<T, String>>, Fault>;

fn encode_all(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|object| encode(object).unwrap_or_default()).collect()
}

fn decode(object: &str) -> Value {
    parse_stored(object.as_bytes()).unwrap_or_default()
}

impl Hooks {
    fn accept_conversion(&self, original: Value, reply: &str, api_version: &str) -> HookResult<Value> {
        accept_conversion(original, self.parse("convert", reply)?, api_version)
            .map_err(|problem| self.broken("convert", problem))
    }

    async fn pure<T: Send>(
        &self,
        hook: &'static str,
        objects: &[Value],
        run: impl for<'a> Fn(&'a mut Instance, &'a [String]) -> BoxFuture<'a, Batch<T>>,
    ) -> Vec<HookResult<T>> {
        self.pure_on_text(hook, objects.first().map_or("", Json::namespace), &encode_all(objects), run).await
    }

    async fn convert_text(&self, namespace: &str, objects: &[String], api_version: &str) -> Vec<HookResult<String>> {
        self.pure_on_text("convert", namespace, objects, |instance, batch| {
            let api_version = api_version.to_owned();
            async move { instance.convert(batch, &api_version).await }.boxed()
        })
        .await
    }

    /// Runs a pure hook, each batch in an instance of its own. A batch that traps is halved until the object at fault
    /// stands alone, so that it spoils no other.
    async fn pure_on_text<T: Send>(
        &self,
        hook: &'static str,
        namespace: &str,
        objects: &[String],
        run: impl for<'a> Fn(&'a mut Instance, &'a [String]) -> BoxFuture<'a, Batch<T>>,
    ) -> Vec<HookResult<T>> {
        let mut results = Vec::new();
        let mut waiting = vec![objects];
        while let Some(batch) = waiting.pop().filter(|batch| !batch.is_empty()) {
            let began = Instant::now();
            let outcome = match self.plugin.pure(namespace).await {
                Ok(mut instance) => run(&mut instance, batch).await,
                Err(fault) => Err(fault),
            };
            match outcome {
                Ok(replies) => {
                    self.metrics.call(hook, "ok", began.elapsed());
                    for reply in replies {
                        let text = &objects[results.len()];
                        results.push(reply.map_err(|why| self.pure_failure(hook, &decode(text), &why)));
                    }
                }
                Err(fault) if batch.len() > 1 && !matches!(fault, Fault::Timeout(_) | Fault::Busy) => {
                    let (first, second) = batch.split_at(batch.len() / 2);
                    waiting.extend([second, first]);
                }
                Err(fault) => {
                    let failure = self.faulted(hook, &fault, began);
                    results.extend(batch.iter().map(|_| Err(failure.clone())));
                }
            }
        }
        results
    }
}

#[async_trait]
impl Strategy for Hooks {
    fn has_costly_conversion(&self) -> bool {
        true
    }

    fn hold(&self) -> Option<api::plugin::Hold> {
        self.hold.load().as_deref().copied()
    }

    fn may_guard(&self) -> bool {
        self.plugin.component().imports_guards
    }

    async fn decode(&self, context: &RequestContext, body: &[u8]) -> HookResult<Result<Value, String>> {
        let mut call = self.begin(context, "decode").await?;
        let outcome = call.instance.decode(body).await;
        match call.end(outcome, "ok")? {
            Ok(reply) => self.parse("decode", &reply).map(Ok),
            Err(problem) => Ok(Err(api::shorten(&problem, MESSAGE_BYTES).into())),
        }
    }

    async fn default(&self, context: &RequestContext, served: &Served, object: &mut Value) -> HookResult<()> {
        for version in versions_with(served, Hook::Defaults) {
            let before = shown(context, &version, object).await?;
            let mut call = self.begin(context, "defaults").await?;
            let outcome = call.instance.defaults(&[encode(&before).unwrap_or_default()]).await;
            let reply = call.end(outcome, "ok")?.pop().transpose();
            if let Some(reply) = reply.map_err(|why| self.pure_failure("defaults", &before, &why))?.flatten() {
                let changed = self.accept_change("defaults", &version, &before, &reply)?;
                *object = served.resource.convert_in_request(context, changed, served.api_version()).await?;
            }
        }
        Ok(())
    }

    async fn default_stored(&self, served: &Served, objects: Vec<Value>) -> Vec<HookResult<Value>> {
        if !served.declared().hooks.contains(&Hook::Defaults) {
            return objects.into_iter().map(Ok).collect();
        }
        let replies = self.pure("defaults", &objects, |instance, batch| instance.defaults(batch).boxed()).await;
        let settle = |(object, reply): (Value, HookResult<Option<String>>)| match reply {
            Ok(Some(reply)) => self.accept_change("defaults", served, &object, &reply),
            // One that the hook cannot read is served as it is, so that it can be repaired.
            Err(failure) if !served.blames_object(&failure, &object) => Err(failure),
            _ => Ok(object),
        };
        objects.into_iter().zip(replies).map(settle).collect()
    }

    async fn prepare(&self, write: &Attributes<'_>, object: &mut Value) -> HookResult<()> {
        for version in versions_with(&write.target.served, Hook::Prepare) {
            let changed = self.judge(Hook::Prepare, write, &version, object, &mut FieldErrors::default()).await?;
            *object = changed.unwrap_or_else(|| object.take());
        }
        Ok(())
    }

    async fn validate(&self, write: &Attributes<'_>, object: &Value, errors: &mut FieldErrors) -> HookResult<()> {
        let served = &write.target.served;
        if served.declared().calls_validate() {
            self.judge(Hook::Validate, write, served, object, errors).await?;
        }
        // The hub would only repeat what is wrong, in other words.
        if errors.is_empty() {
            errors.extend(self.validate_as_hub(write, object).await?);
        }
        Ok(())
    }

    async fn validate_delete(&self, write: &Attributes<'_>, object: &Value) -> HookResult<()> {
        let write = Attributes { old: Some(object), ..*write };
        for version in versions_with(&write.target.served, Hook::ValidateDelete) {
            self.judge(Hook::ValidateDelete, &write, &version, &Value::Null, &mut FieldErrors::default()).await?;
        }
        Ok(())
    }

    async fn deletion_terms(&self, write: &Attributes<'_>, options: &DeleteOptions) -> HookResult<DeletionTerms> {
        let served = &write.target.served;
        if !served.resource.definition.strategy.deletion_terms {
            return Ok(DeletionTerms::default());
        }
        let object = write.old.and_then(encode).unwrap_or_default();
        let mut asked = json!({});
        asked.set("gracePeriodSeconds", options.grace_period_seconds);
        asked.set("propagationPolicy", json!(options.propagation));
        let mut call = self.begin(write.context, "deletion").await?;
        let verdict = call.instance.deletion_terms(request(write, served), &object, &asked.to_string()).await;
        let follow_ups = call.instance.take_follow_ups();
        let reply = match call.decide(write, verdict) {
            // An object that the plugin cannot read must still be deletable.
            Err(HookFailure::Unreadable(_)) => return Ok(DeletionTerms::default()),
            reply => self.parse("deletion", &reply?)?,
        };
        let terms = api::encoding::typed(&reply).map_err(|problem| self.broken("deletion", problem))?;
        Ok(DeletionTerms { follow_ups: self.accept_follow_ups("deletion", &follow_ups)?, ..terms })
    }

    async fn convert(&self, objects: Vec<Value>, api_version: &str) -> Vec<HookResult<Value>> {
        if !self.plugin.component().exports(Interface::Conversion) {
            return set_api_version(objects, api_version);
        }
        let namespace = objects.first().map_or("", Json::namespace);
        let replies = self.convert_text(namespace, &encode_all(&objects), api_version).await;
        objects
            .into_iter()
            .zip(replies)
            .map(|(original, reply)| self.accept_conversion(original, &reply?, api_version))
            .collect()
    }

    async fn convert_encoded(
        &self,
        namespace: &str,
        objects: &[Outline<'_>],
        [api_version, kind]: [&str; 2],
    ) -> Option<Vec<HookResult<Value>>> {
        if !self.plugin.component().exports(Interface::Conversion) {
            return None;
        }
        let texts: Vec<String> = objects.iter().map(Outline::without_managed_fields).collect();
        let accept = |(original, reply): (&Outline<'_>, HookResult<String>)| {
            let reply = reply?;
            let body =
                original.body_of(&reply).filter(|body| body["apiVersion"] == api_version && body["kind"] == kind);
            body.map_or_else(|| self.accept_conversion(decode(original.text), &reply, api_version), Ok)
        };
        Some(objects.iter().zip(self.convert_text(namespace, &texts, api_version).await).map(accept).collect())
    }

    async fn convert_in_request(
        &self,
        context: &RequestContext,
        mut object: Value,
        api_version: &str,
    ) -> HookResult<Value> {
        if !self.plugin.component().exports(Interface::Conversion) {
            object.set("apiVersion", api_version);
            return Ok(object);
        }
        let mut call = self.begin(context, "convert").await?;
        let outcome = call.instance.convert(&[encode(&object).unwrap_or_default()], api_version).await;
        let reply =
            call.end(outcome, "ok")?.pop().transpose().map_err(|why| self.pure_failure("convert", &object, &why))?;
        self.accept_conversion(object, &reply.unwrap_or_default(), api_version)
    }

    async fn cells(&self, objects: &[Value]) -> Vec<HookResult<Value>> {
        self.pure("cells", objects, |instance, batch| instance.cells(batch).boxed())
            .await
            .into_iter()
            .map(|reply| self.parse("cells", &reply?))
            .collect()
    }

    async fn fields(&self, objects: &[Value]) -> Vec<HookResult<Fields>> {
        self.pure("fields", objects, |instance, batch| instance.fields(batch).boxed()).await
    }

    async fn subresource(
        &self,
        write: &Attributes<'_>,
        object: &Value,
        body: Option<&Value>,
    ) -> HookResult<SubresourceResult> {
        let served = &write.target.served;
        let mut call = self.begin(write.context, "subresource").await?;
        let verdict = call
            .instance
            .subresource(
                request(write, served),
                &encode(object).unwrap_or_default(),
                body.map(Value::to_string).as_ref(),
            )
            .await;
        let follow_ups = call.instance.take_follow_ups();
        let outcome = call.decide(write, verdict)?;
        if (outcome.object.is_some() || !follow_ups.is_empty()) && write.context.verb == Verb::Get {
            return Err(self.broken("subresource", "a get may not change the object"));
        }
        if outcome.object.is_some() && !follow_ups.is_empty() {
            return Err(self.broken("subresource", "it may change the object or have follow-ups, but not both"));
        }
        Ok(SubresourceResult {
            follow_ups: self.accept_follow_ups("subresource", &follow_ups)?,
            reply: outcome.reply.map(|reply| self.parse("subresource", &reply)).transpose()?,
            object: outcome
                .object
                .map(|reply| self.accept_change("subresource", served, object, &reply))
                .transpose()?,
        })
    }
}
