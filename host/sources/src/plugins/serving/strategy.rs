//! A plugin as the strategy of its resources.

use std::time::Instant;

use super::hooks::{Hooks, encode, request};
use api::definition::Hook;
use api::manifest::Interface;
use api::{FieldErrors, Verb};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use model::{
    Attributes, Fields, HookResult, RequestContext, Served, Strategy, SubresourceResult, accept_conversion,
    set_api_version,
};
use runtime::{Fault, Instance};
use serde_json::Value;

type Batch<T> = Result<Vec<Result<T, String>>, Fault>;

fn has(served: &Served, hook: Hook) -> bool {
    served.declared().hooks.contains(&hook)
}

fn old_text(write: &Attributes<'_>) -> Option<String> {
    write.old.and_then(encode)
}

impl Hooks {
    fn accept_conversion(&self, original: Value, reply: &str, api_version: &str) -> HookResult<Value> {
        accept_conversion(original, self.parse("convert", reply)?, api_version)
            .map_err(|problem| self.broken("convert", problem))
    }

    /// Runs a pure hook, each batch in an instance of its own. A batch that traps is halved until the object at fault
    /// stands alone, so that it spoils no other.
    async fn pure<T: Send>(
        &self,
        hook: &'static str,
        objects: &[Value],
        run: impl for<'a> Fn(&'a mut Instance, &'a [String]) -> BoxFuture<'a, Batch<T>>,
    ) -> Vec<HookResult<T>> {
        let texts: Vec<String> = objects.iter().map(|object| encode(object).unwrap_or_default()).collect();
        let mut results = Vec::new();
        let mut waiting = vec![texts.as_slice()];
        while let Some(batch) = waiting.pop().filter(|batch| !batch.is_empty()) {
            let began = Instant::now();
            let outcome = match self.plugin.pure(objects.first().map_or("", api::Json::namespace)).await {
                Ok(mut instance) => run(&mut instance, batch).await,
                Err(fault) => Err(fault),
            };
            match outcome {
                Ok(replies) => {
                    self.metrics.call(hook, "ok", began.elapsed());
                    results.extend(replies.into_iter().map(|reply| reply.map_err(|why| self.broken(hook, why))));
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

    async fn default(&self, context: &RequestContext, served: &Served, object: &mut Value) -> HookResult<()> {
        if !has(served, Hook::Defaults) {
            return Ok(());
        }
        let mut call = self.begin(context, "defaults").await?;
        let outcome = call.instance.defaults(&[encode(object).unwrap_or_default()]).await;
        if let Some(reply) =
            call.end(outcome, "ok")?.pop().transpose().map_err(|why| self.broken("defaults", why))?.flatten()
        {
            *object = self.accept_change("defaults", served, object, &reply)?;
        }
        Ok(())
    }

    async fn default_stored(&self, served: &Served, objects: Vec<Value>) -> Vec<HookResult<Value>> {
        if !has(served, Hook::Defaults) {
            return objects.into_iter().map(Ok).collect();
        }
        let replies = self.pure("defaults", &objects, |instance, batch| instance.defaults(batch).boxed()).await;
        let settle = |(object, reply): (Value, HookResult<Option<String>>)| match reply? {
            Some(reply) => self.accept_change("defaults", served, &object, &reply),
            None => Ok(object),
        };
        objects.into_iter().zip(replies).map(settle).collect()
    }

    async fn prepare(&self, write: &Attributes<'_>, object: &mut Value) -> HookResult<()> {
        let served = &write.target.served;
        if !has(served, Hook::Prepare) {
            return Ok(());
        }
        let mut call = self.begin(write.context, "prepare").await?;
        let verdict = call
            .instance
            .prepare(request(write, served), &encode(object).unwrap_or_default(), old_text(write).as_ref())
            .await;
        let Some(reply) = call.decide(write, verdict)? else { return Ok(()) };
        *object = self.accept_change("prepare", served, object, &reply)?;
        Ok(())
    }

    async fn validate(&self, write: &Attributes<'_>, object: &Value, errors: &mut FieldErrors) -> HookResult<()> {
        if !has(&write.target.served, Hook::Validate) {
            return Ok(());
        }
        let mut call = self.begin(write.context, "validate").await?;
        let verdict = call
            .instance
            .validate(
                request(write, &write.target.served),
                &encode(object).unwrap_or_default(),
                old_text(write).as_ref(),
            )
            .await;
        let passed = call.collect(write, verdict, errors)?;
        self.annotate(write.context, "strategy", if passed.is_some() { "valid" } else { "invalid" });
        Ok(())
    }

    async fn validate_delete(&self, write: &Attributes<'_>, object: &Value) -> HookResult<()> {
        if !has(&write.target.served, Hook::ValidateDelete) {
            return Ok(());
        }
        let mut call = self.begin(write.context, "validate-delete").await?;
        let verdict = call
            .instance
            .validate_delete(request(write, &write.target.served), &encode(object).unwrap_or_default())
            .await;
        call.decide(write, verdict)
    }

    async fn convert(&self, objects: Vec<Value>, api_version: &str) -> Vec<HookResult<Value>> {
        if !self.plugin.component().exports(Interface::Conversion) {
            return set_api_version(objects, api_version);
        }
        let replies = self
            .pure("convert", &objects, |instance, batch| {
                let api_version = api_version.to_owned();
                async move { instance.convert(batch, &api_version).await }.boxed()
            })
            .await;
        objects
            .into_iter()
            .zip(replies)
            .map(|(original, reply)| self.accept_conversion(original, &reply?, api_version))
            .collect()
    }

    async fn convert_in_request(
        &self,
        context: &RequestContext,
        mut object: Value,
        api_version: &str,
    ) -> HookResult<Value> {
        if !self.plugin.component().exports(Interface::Conversion) {
            api::Json::set(&mut object, "apiVersion", api_version);
            return Ok(object);
        }
        let mut call = self.begin(context, "convert").await?;
        let outcome = call.instance.convert(&[encode(&object).unwrap_or_default()], api_version).await;
        let reply = call.end(outcome, "ok")?.pop().transpose().map_err(|why| self.broken("convert", why))?;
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
        let outcome = call.decide(write, verdict)?;
        if outcome.object.is_some() && write.context.verb == Verb::Get {
            return Err(self.broken("subresource", "a get may not change the object"));
        }
        Ok(SubresourceResult {
            reply: outcome.reply.map(|reply| self.parse("subresource", &reply)).transpose()?,
            object: outcome
                .object
                .map(|reply| self.accept_change("subresource", served, object, &reply))
                .transpose()?,
        })
    }
}
