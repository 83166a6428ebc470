//! A plugin as the strategy of its resources.

use std::time::Instant;

use api::definition::Hook;
use api::{FieldErrors, Result, Status};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use runtime::{Fault, Instance};
use serde_json::Value;

use super::hooks::{Hooks, request, text};
use crate::call::Call;
use crate::catalog::Served;
use crate::strategy::{Fields, Outcome, Strategy, Write, accept_conversion, relabel};

type Batch<T> = Result<Vec<Result<T, String>>, Fault>;

fn has(served: &Served, hook: Hook) -> bool {
    served.declared().hooks.contains(&hook)
}

fn old_text(write: &Write<'_>) -> Option<String> {
    write.old.and_then(text)
}

impl Hooks {
    fn accept_conversion(&self, original: Value, reply: &str, api_version: &str) -> Result<Value> {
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
    ) -> Vec<Result<T>> {
        let texts: Vec<String> = objects.iter().map(|object| text(object).unwrap_or_default()).collect();
        let (mut results, mut waiting) = (Vec::new(), vec![texts.as_slice()]);
        while let Some(batch) = waiting.pop().filter(|batch| !batch.is_empty()) {
            let began = Instant::now();
            let outcome = match self.plugin.pure().await {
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
                    let status = self.faulted(hook, &fault, began);
                    results.extend(batch.iter().map(|_| Err(status.clone())));
                }
            }
        }
        results
    }
}

#[async_trait]
impl Strategy for Hooks {
    fn is_costly(&self) -> bool {
        true
    }

    async fn default(&self, call: &Call, served: &Served, object: &mut Value) -> Result<()> {
        if !has(served, Hook::Defaults) {
            return Ok(());
        }
        let mut turn = self.turn(call, "defaults").await?;
        let outcome = turn.instance.defaults(&[text(object).unwrap_or_default()]).await;
        if let Some(reply) =
            turn.end(outcome, "ok")?.pop().transpose().map_err(|why| self.broken("defaults", why))?.flatten()
        {
            *object = self.changed("defaults", served, object, &reply)?;
        }
        Ok(())
    }

    async fn default_stored(&self, served: &Served, objects: Vec<Value>) -> Vec<Result<Value>> {
        if !has(served, Hook::Defaults) {
            return objects.into_iter().map(Ok).collect();
        }
        let replies = self.pure("defaults", &objects, |instance, batch| instance.defaults(batch).boxed()).await;
        let settle = |(object, reply): (Value, Result<Option<String>>)| match reply? {
            Some(reply) => self.changed("defaults", served, &object, &reply),
            None => Ok(object),
        };
        objects.into_iter().zip(replies).map(settle).collect()
    }

    async fn prepare(&self, write: &Write<'_>, object: &mut Value) -> Result<bool> {
        let served = &write.target.served;
        if !has(served, Hook::Prepare) {
            return Ok(false);
        }
        let mut turn = self.turn(write.call, "prepare").await?;
        let verdict = turn
            .instance
            .prepare(request(write, served), &text(object).unwrap_or_default(), old_text(write).as_ref())
            .await;
        let Some(reply) = turn.decide(write, verdict)? else { return Ok(false) };
        *object = self.changed("prepare", served, object, &reply)?;
        Ok(true)
    }

    async fn validate(&self, write: &Write<'_>, object: &Value, errors: &mut FieldErrors) -> Result<()> {
        if !has(&write.target.served, Hook::Validate) {
            return Ok(());
        }
        let mut turn = self.turn(write.call, "validate").await?;
        let verdict = turn
            .instance
            .validate(request(write, &write.target.served), &text(object).unwrap_or_default(), old_text(write).as_ref())
            .await;
        let passed = turn.collect(write, verdict, errors)?;
        self.annotate(write.call, "strategy", if passed.is_some() { "valid" } else { "invalid" });
        Ok(())
    }

    async fn validate_delete(&self, write: &Write<'_>, object: &Value) -> Result<()> {
        if !has(&write.target.served, Hook::ValidateDelete) {
            return Ok(());
        }
        let mut turn = self.turn(write.call, "validate-delete").await?;
        let verdict = turn
            .instance
            .validate_delete(request(write, &write.target.served), &text(object).unwrap_or_default())
            .await;
        turn.decide(write, verdict)
    }

    async fn convert(&self, objects: Vec<Value>, api_version: &str) -> Vec<Result<Value>> {
        if !self.plugin.component().exports().contains(&"conversion") {
            return relabel(objects, api_version);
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

    async fn convert_for(&self, call: &Call, mut object: Value, api_version: &str) -> Result<Value> {
        if !self.plugin.component().exports().contains(&"conversion") {
            api::Json::set(&mut object, "apiVersion", api_version);
            return Ok(object);
        }
        let mut turn = self.turn(call, "convert").await?;
        let outcome = turn.instance.convert(&[text(&object).unwrap_or_default()], api_version).await;
        let reply = turn.end(outcome, "ok")?.pop().transpose().map_err(|why| self.broken("convert", why))?;
        self.accept_conversion(object, &reply.unwrap_or_default(), api_version)
    }

    async fn cells(&self, objects: &[Value]) -> Vec<Result<Value>> {
        self.pure("cells", objects, |instance, batch| instance.cells(batch).boxed())
            .await
            .into_iter()
            .map(|reply| self.parse("cells", &reply?))
            .collect()
    }

    async fn fields(&self, objects: &[Value]) -> Vec<Result<Fields>> {
        self.pure("fields", objects, |instance, batch| instance.fields(batch).boxed()).await
    }

    async fn subresource(&self, write: &Write<'_>, object: &Value, body: Option<&Value>) -> Result<Outcome> {
        let served = &write.target.served;
        let mut turn = self.turn(write.call, "subresource").await?;
        let verdict = turn
            .instance
            .subresource(request(write, served), &text(object).unwrap_or_default(), body.map(Value::to_string).as_ref())
            .await;
        let outcome = turn.decide(write, verdict)?;
        if outcome.object.is_some() && write.call.verb == "get" {
            return Err::<_, Status>(self.broken("subresource", "a get may not change the object"));
        }
        Ok(Outcome {
            reply: outcome.reply.map(|reply| self.parse("subresource", &reply)).transpose()?,
            object: outcome.object.map(|reply| self.changed("subresource", served, object, &reply)).transpose()?,
        })
    }
}
