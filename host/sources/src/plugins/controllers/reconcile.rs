//! One reconcile of one object: the finalizer, the plugin's call, and the writes that its outcome asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use api::manifest::ControllerDefinition;
use api::plugin::outcome::{Event, Outcome};
use api::{Json, Status};
use model::{Fence, Fences, Origin, Served};
use parking_lot::Mutex;
use runtime::ControllerTurn;
use serde_json::{Value, json};
use tokio::sync::SemaphorePermit;

use super::children::Children;
use super::feeds::Feeds;
use super::memory::{Applied, Remembered, fingerprint};
use super::writer::{Writer, identity, revision_of};
use super::{Key, split_key};
use crate::plugins::acting::{Actor, Calls, Mode, Tally};
use crate::plugins::serving::{ReadLog, encode};

pub enum Failure {
    /// The object has changed meanwhile, which brings another reconcile.
    Outdated,
    /// Another write got in first.
    Conflict(Event),
    Error(Event),
    /// An error that is not retried.
    Terminal(Event),
}

fn error(reason: &str, message: impl std::fmt::Display) -> Failure {
    Failure::Error(Event::warning(reason, &message.to_string()))
}

fn failed(reason: &str) -> impl Fn(Status) -> Failure {
    move |status| {
        let event = Event::warning(reason, &status.message);
        if status.is_conflict() { Failure::Conflict(event) } else { Failure::Error(event) }
    }
}

pub struct Reconcile<'a> {
    pub actor: &'a Arc<Actor>,
    pub definition: &'a ControllerDefinition,
    pub feeds: &'a Feeds,
    pub served: &'a Served,
    pub key: &'a Key,
    pub reads: Arc<dyn ReadLog>,
    pub tally: &'a Arc<Mutex<Tally>>,
    pub manager: &'a str,
}

impl Reconcile<'_> {
    fn writer(&self, fence: Option<Arc<Fence>>) -> Writer<'_> {
        Writer { actor: self.actor, manager: self.manager, tally: self.tally, fence }
    }

    /// `object` is null if it has gone. Returns when the plugin wants to be called again.
    pub async fn run(
        &self,
        turn: ControllerTurn,
        mut object: Value,
        remembered: &mut Remembered,
    ) -> Result<Option<Duration>, Failure> {
        let finalizer = self.definition.finalizer(&self.actor.hooks.name).filter(|_| !object.is_null());
        if let Some(name) = finalizer.as_ref().filter(|name| !object.meta("finalizers").has_text(name)) {
            if object.is_deleting() {
                return Ok(None);
            }
            let writer = self.writer(None);
            object = writer.set_finalizer(self.served, object, name, true).await.map_err(failed("FinalizerError"))?;
        }
        let to_release = finalizer.filter(|_| object.is_deleting());
        let reason = if to_release.is_some() { "FinalizeError" } else { "ReconcileError" };
        let (mut outcome, _room) = self.call(turn, &object, to_release.is_some(), reason).await?;
        let carried_out =
            if object.is_null() { Ok(()) } else { self.carry_out(&object, &mut outcome, remembered).await };
        // Events speak of what was done, and a reconcile that did not go through says them again when it does.
        if carried_out.is_ok() && !object.is_null() {
            let has_written = self.tally.lock().has_written;
            remembered.events.record_outcome(self.actor, &object, &outcome.events, has_written).await;
        }
        if let Some(message) = outcome.error.as_ref().filter(|_| outcome.is_terminal && carried_out.is_ok()) {
            return Err(Failure::Terminal(Event::warning(reason, message)));
        }
        outcome.error.map_or(carried_out, |message| Err(error(reason, message)))?;
        if let Some(name) = to_release.filter(|_| outcome.requeue_after.is_none()) {
            let (latest, writer) = (self.latest(&object).await?, self.writer(None));
            writer.set_finalizer(self.served, latest, &name, false).await.map_err(failed("FinalizerError"))?;
        }
        Ok(outcome.requeue_after)
    }

    async fn call(
        &self,
        turn: ControllerTurn,
        object: &Value,
        finalizes: bool,
        reason: &str,
    ) -> Result<(Outcome, Option<SemaphorePermit<'_>>), Failure> {
        let hooks = &self.actor.hooks;
        let (hook, began) = (if finalizes { "finalize" } else { "reconcile" }, Instant::now());
        let (namespace, name) = split_key(self.key);
        let facts = json!({
            "controller": self.definition.name, "namespace": namespace, "name": name, "time": api::time::now(),
            "generation": object.meta("generation").as_i64().unwrap_or_default(), "dryRun": self.actor.mode != Mode::Live,
        });
        let (facts, object) = (facts.to_string(), encode(object));
        let reader = Arc::new(self.actor.reader(Some(self.reads.clone())));
        let calls = Arc::new(Calls { actor: self.actor.clone(), tally: self.tally.clone(), reads: self.reads.clone() });
        let mut room = None;
        let reply = async {
            let mut instance = hooks.plugin.for_controller(turn, reader, calls).await?;
            let reply = match object.as_ref().filter(|_| finalizes) {
                Some(object) => instance.finalize(&facts, object).await,
                None => instance.reconcile(&facts, object.as_ref()).await,
            }?;
            hooks.metrics.call(hook, if reply.is_ok() { "ok" } else { "error" }, began.elapsed());
            // The instance is kept meanwhile, so that outcomes cannot pile up behind a slow server.
            room = self.actor.admit_outcome(reply.as_ref().map_or(0, String::len)).await;
            Ok(reply)
        };
        let reply = reply.await.map_err(|fault| {
            hooks.faulted(hook, &fault, began);
            format!("the plugin {fault}")
        });
        self.tally.lock().exceeded.take().map_or(Ok(()), |limit| Err(error(reason, limit)))?;
        let text = reply.flatten().map_err(|message| error(reason, message))?;
        let invalid = |problem| error("InvalidOutcome", format_args!("the outcome {problem}"));
        Ok((Outcome::parse(&text).map_err(invalid)?, room))
    }

    /// The object as it is now, if it still asks for the same. A slow reconcile then survives a busy status.
    async fn latest(&self, seen: &Value) -> Result<Value, Failure> {
        let stored = self.served.resource.collection.get(self.key).ok_or(Failure::Outdated)?;
        if stored.revision == revision_of(seen) {
            return Ok(seen.clone());
        }
        let latest = self.served.read(&stored).await.map_err(|_| Failure::Outdated)?;
        let is_same = |key: &&str| latest.meta(key) == seen.meta(key);
        let has_generation = !seen.meta("generation").is_null() || seen.is_deleting();
        let asks_the_same = has_generation && ["uid", "generation", "deletionTimestamp"].iter().all(is_same);
        if asks_the_same { Ok(latest) } else { Err(Failure::Outdated) }
    }

    /// A status is written only once the children that it speaks of are.
    async fn carry_out(&self, seen: &Value, outcome: &mut Outcome, remembered: &mut Remembered) -> Result<(), Failure> {
        // The garbage collector is deleting them, or has been told to let them go.
        let children = outcome.children.take().filter(|_| !seen.is_deleting());
        if let Some(wanted) = children {
            let owner = &self.latest(seen).await?;
            let fence = Fence::new(&self.served.resource.collection, self.key, revision_of(owner));
            let is_stored_here = self.served.resource.origin != Origin::Foreign;
            let fences = Fences::current().and(is_stored_here.then(|| fence.clone()));
            let writer = &self.writer(Some(fence.clone()));
            let children =
                Children { feeds: self.feeds, writer, reads: &*self.reads, owner, controller: &self.definition.name };
            let converged = fences.around(children.converge(wanted, &mut remembered.children)).await;
            converged.map_err(|status| if fence.holds() { failed("ChildError")(status) } else { Failure::Outdated })?;
        }
        match outcome.status.take() {
            Some(status) => self.write_status(seen, status, &mut remembered.status).await,
            None => Ok(()),
        }
    }

    async fn write_status(&self, seen: &Value, status: Value, applied: &mut Option<Applied>) -> Result<(), Failure> {
        let config = fingerprint(&status);
        let is_known = applied.is_some_and(|done| done.config == config && done.result == fingerprint(&seen["status"]));
        if is_known || status == seen["status"] || (status.entries().is_empty() && seen["status"].is_null()) {
            return Ok(());
        }
        if !self.served.has_status() {
            let why = "has no status subresource, so each status would count as a change to its spec: give it one";
            return Err(error("StatusError", format_args!("{} {why}", self.served.kind())));
        }
        let latest = self.latest(seen).await?;
        let mut body = identity(&latest);
        body.set("status", status);
        let writer = self.writer(None);
        let result = writer.apply(self.served, "status", body, Some(&latest)).await;
        let explain = |status: Status| Status { message: format!("the status cannot be written: {status}"), ..status };
        let result = result.map_err(explain).map_err(failed("StatusError"))?;
        let done = Applied { config, result: fingerprint(&result["status"]), revision: revision_of(&result) };
        *applied = writer.is_live().then_some(done);
        Ok(())
    }
}
