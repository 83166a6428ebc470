//! Runs one hook of a computed resource, and says what its failure means to a client.

use std::sync::Arc;
use std::time::Instant;

use api::Status;
use api::definition::BackendHook;
use api::plugin::recording::Silence;
use fairness::Tenant;
use model::{Catalog, FixedCatalog, HookFailure, Target};
use runtime::{BackendCall, Failure, Fault};

use super::accept::{Item, accept_all};
use super::dependencies::Dependencies;
use crate::plugins::acting::{Actor, Calls, Mode};
use crate::plugins::serving::Hooks;

pub struct Call {
    pub hooks: Arc<Hooks>,
    pub catalog: Arc<Catalog>,
    /// In the storage version.
    pub target: Target,
    pub tenant: Tenant,
    pub request: runtime::Request,
    pub arguments: BackendCall,
}

pub struct Called {
    pub items: api::Result<Vec<Item>>,
    /// They go to the client, whether or not the call has succeeded.
    pub warnings: Vec<String>,
}

impl Call {
    fn hook(&self) -> BackendHook {
        match self.arguments {
            BackendCall::Get => BackendHook::Get,
            BackendCall::List { .. } => BackendHook::List,
            BackendCall::Create { .. } => BackendHook::Create,
            BackendCall::Update { .. } => BackendHook::Update,
            BackendCall::Delete { .. } => BackendHook::Delete,
        }
    }

    /// What the hook reads is entered in `dependencies`.
    pub async fn run(mut self, dependencies: &Arc<Dependencies>) -> Called {
        let mut warnings = Vec::new();
        let items = self.attempt(dependencies, &mut warnings).await;
        Called { items, warnings }
    }

    async fn attempt(&mut self, reads: &Arc<Dependencies>, warnings: &mut Vec<String>) -> api::Result<Vec<Item>> {
        let began = Instant::now();
        let mode = match self.hook() {
            BackendHook::Get | BackendHook::List => Mode::Read,
            _ if self.request.dry_run => Mode::DryRun,
            _ => Mode::Write,
        };
        let actor = Actor::new(&self.hooks, Arc::new(FixedCatalog::new(self.catalog.clone())), mode, None);
        let actor = actor.ok_or_else(|| Status::internal("the plugin has no account"))?;
        let reader = Arc::new(actor.reader(Some(reads.clone())));
        let calls = Arc::new(Calls { actor, tally: Arc::default(), reads: reads.clone() });
        let verdict = async {
            let mut instance = self.hooks.plugin.for_backend(self.tenant, reader, calls.clone()).await?;
            let verdict = instance.backend(std::mem::take(&mut self.request), &self.arguments).await;
            *warnings = instance.take_warnings();
            verdict
        };
        let verdict = verdict.await.map_err(|fault| self.faulted(&fault, began))?;

        let tally = std::mem::take(&mut *calls.tally.lock());
        if tally.has_called_host {
            reads.mark_blind();
        }
        let (result, outcome) = match tally.exceeded.map_or(verdict, |limit| Err(Failure::Broken(limit))) {
            Ok(texts) => {
                let bytes = texts.iter().map(String::len).sum();
                match fairness::blocking_if_large(bytes, || accept_all(&self.target, texts)) {
                    Ok(items) => ("ok", Ok(items)),
                    Err(problem) => ("malformed", Err(self.gateway_error(502, &problem))),
                }
            }
            Err(Failure::Broken(why)) => {
                let last_call = tally.last_call.or(reads.has_failed().then_some(Err(Silence::Down)));
                ("error", Err(self.failed(last_call, &why)))
            }
            Err(refusal) => ("refused", self.refused(refusal)),
        };
        self.hooks.metrics.call(self.hook().as_str(), result, began.elapsed());
        outcome
    }

    /// A hook that fails is taken to have failed over its last call.
    fn failed(&self, last_call: Option<Result<u16, Silence>>, why: &str) -> Status {
        match (last_call, self.hook()) {
            (Some(Ok(409 | 412)), BackendHook::Create) => self.target.subject().already_exists(),
            (Some(Ok(409 | 412)), BackendHook::Update | BackendHook::Delete) => self.target.subject().modified(),
            (Some(Ok(429 | 503) | Err(Silence::Down)), _) => self.gateway_error(503, why),
            (Some(Ok(504) | Err(Silence::Slow)), _) => self.gateway_error(504, why),
            _ => self.gateway_error(502, why),
        }
    }

    /// It invites no retry, since a write may have happened, and a read would only wait as long again.
    fn gateway_error(&self, code: u16, why: &str) -> Status {
        let what = format!("{} of {}", self.hook().as_str(), self.target.served.resource.definition.full_name());
        let message = self.hooks.blame(&what, why);
        self.hooks.plugin.warn(&message);
        Status::new(code, message)
    }

    fn faulted(&self, fault: &Fault, began: Instant) -> Status {
        match (self.hooks.faulted(self.hook().as_str(), fault, began), fault) {
            (HookFailure::Broken(message), Fault::Timeout(_) | Fault::Deadline(_)) => Status::new(504, message),
            (HookFailure::Broken(message), _) => Status::new(502, message),
            (busy, _) => busy.into(),
        }
    }

    fn refused(&self, refusal: Failure) -> api::Result<Vec<Item>> {
        let subject = self.target.subject();
        let is_read = matches!(self.hook(), BackendHook::Get | BackendHook::List);
        Err(match refusal {
            Failure::Denied(denial) => match (denial.code, self.hook()) {
                (404, BackendHook::Get) => return Ok(Vec::new()),
                // A client would take that for a resource that has gone, with all its objects.
                (404, BackendHook::List) => self.gateway_error(502, &denial.message),
                (404, BackendHook::Update | BackendHook::Delete) => subject.not_found(),
                (409, BackendHook::Create) => subject.already_exists(),
                (409, BackendHook::Update | BackendHook::Delete) => {
                    subject.conflict(api::shorten(&denial.message, 1024))
                }
                _ => self.hooks.accept_denial(&self.target, &denial),
            },
            Failure::Invalid(found) if is_read || found.is_empty() => self
                .gateway_error(502, &format!("it found an object invalid: {}", self.hooks.accept_field_errors(found))),
            Failure::Invalid(found) => {
                self.target.served.invalid_subject(&self.target.name).invalid(&self.hooks.accept_field_errors(found).0)
            }
            Failure::Broken(why) => self.gateway_error(502, &why),
        })
    }
}
