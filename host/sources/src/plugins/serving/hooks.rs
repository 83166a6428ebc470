//! Calls a plugin's hooks, and checks what comes back.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::account::Account;
use super::grants::Grants;
use super::hosts::Hosts;
use super::indexes::Indexes;
use super::metrics::PluginMetrics;
use super::reader::Reader;
use api::field::Reason;
use api::manifest::Manifest;
use api::metadata::keep_identity;
use api::plugin::follow_up::{FollowUp, MAX_FOLLOW_UPS};
use api::status::Subject;
use api::{FieldErrors, Json, Status};
use arc_swap::ArcSwap;
use model::{
    Attributes, Authorizer, Catalog, HookFailure, HookResult, ParentResources, RequestContext, Resource, Served, Target,
};
use runtime::{Denial, Failure, Fault, Instance, Verdict};
use serde::Deserialize;
use serde_json::Value;

/// A refusal's message is cut to this.
pub(super) const MESSAGE_BYTES: usize = 4 << 10;

/// The reason of a field error about a value that the plugin's type cannot hold.
const UNREADABLE: &str = "Unreadable";

/// The WIT's `field-error`, which a pure hook sends as JSON.
#[derive(Deserialize)]
struct Blame {
    field: String,
    reason: String,
    #[serde(default)]
    detail: String,
    value: Option<String>,
}

pub struct Hooks {
    pub name: String,
    pub manifest: Arc<Manifest>,
    pub grants: Grants,
    pub plugin: Arc<runtime::Plugin>,
    pub metrics: Arc<PluginMetrics>,
    /// Its own resources, which it can read even before they are served.
    pub own: OnceLock<Vec<Weak<Resource>>>,
    pub(super) indexes: Indexes,
    pub hosts: ArcSwap<Hosts>,
    pub hold: arc_swap::ArcSwapOption<api::plugin::Hold>,
    /// `spec.adopt`.
    pub adopts: bool,
    pub http_timeout: Duration,
    pub authorizer: Arc<dyn Authorizer>,
    /// Only a plugin with controllers or computed resources has one.
    pub account: Option<Arc<Account>>,
    /// As its account may read them, or with none, as the server may.
    pub parent: Arc<dyn ParentResources>,
    pub this: Weak<Self>,
}

/// An object as a plugin gets it. Field ownership is the host's business, and is often most of the bytes.
pub fn encode(object: &Value) -> Option<String> {
    use serde::ser::{Serialize, SerializeMap, Serializer};
    struct Lean<'a>(&'a Value);
    struct LeanMetadata<'a>(&'a Value);
    impl Serialize for LeanMetadata<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map(self.0.entries().iter().filter(|(key, _)| *key != "managedFields"))
        }
    }
    impl Serialize for Lean<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut map = serializer.serialize_map(None)?;
            for (key, value) in self.0.entries() {
                if key == "metadata" {
                    map.serialize_entry(key, &LeanMetadata(value))?
                } else {
                    map.serialize_entry(key, value)?
                }
            }
            map.end()
        }
    }
    serde_json::to_string(&Lean(object)).ok().filter(|_| !object.is_null())
}

pub fn request(write: &Attributes<'_>, served: &Served) -> runtime::Request {
    let Attributes { context, target, .. } = write;
    runtime::Request {
        user: context.user.clone(),
        verb: context.verb.clone(),
        operation: write.operation,
        group: served.group().into(),
        version: served.declared().name.clone(),
        plural: served.plural().into(),
        kind: served.kind().into(),
        subresource: target.subresource.clone(),
        namespace: target.namespace.clone(),
        name: target.name.clone(),
        dry_run: write.dry_run,
        time: context.time,
        policy: 0,
    }
}

/// One call of a hook. All hooks of a request run in the same instance, which the request holds between calls.
pub struct HookCall<'a> {
    hooks: &'a Hooks,
    context: &'a RequestContext,
    hook: &'static str,
    began: Instant,
    pub instance: Box<Instance>,
}

impl Hooks {
    pub fn reader(&self, catalog: Arc<Catalog>) -> Reader {
        Reader { catalog, hooks: self.this.clone(), parent: self.parent.clone(), log: None }
    }

    /// Notes in the audit log what the plugin decided.
    pub fn annotate(&self, context: &RequestContext, topic: &str, decision: &str) {
        context.annotate(|| format!("{}.plugins.wasm-apiserver.io/{topic}", self.name), decision);
    }

    pub fn broken(&self, hook: &str, what: impl std::fmt::Display) -> HookFailure {
        HookFailure::Broken(self.blame(hook, &what.to_string()))
    }

    pub fn blame(&self, hook: &str, what: &str) -> String {
        format!("plugin {:?} failed in {hook}: {}", self.name, api::shorten(what, MESSAGE_BYTES))
    }

    pub fn faulted(&self, hook: &'static str, fault: &Fault, began: Instant) -> HookFailure {
        let result = match fault {
            Fault::Timeout(_) | Fault::Deadline(_) => "timeout",
            Fault::Memory(_) => "memory",
            Fault::StackOverflow | Fault::Trap(_) => "trap",
            Fault::ReplyTooLarge(_) | Fault::Malformed(_) => "malformed",
            Fault::Busy => "busy",
        };
        self.metrics.call(hook, result, began.elapsed());
        self.plugin.report(hook, fault);
        if matches!(fault, Fault::Busy) {
            HookFailure::Busy(format!("plugin {:?} {fault}", self.name))
        } else {
            self.broken(hook, format_args!("it {fault}"))
        }
    }

    pub async fn begin<'a>(&'a self, context: &'a RequestContext, hook: &'static str) -> HookResult<HookCall<'a>> {
        let began = Instant::now();
        let instance = match context.take_held(|instance: &Instance| self.plugin.owns(instance)) {
            Some(instance) => instance,
            None => {
                let tenant = context.tenant;
                // Waiting while holding other plugins' instances could deadlock with a request that waits for those.
                if self.plugin.is_saturated(tenant) {
                    context.release_held();
                }
                let instance = self.plugin.for_request(tenant, Arc::new(self.reader(context.catalog.clone()))).await;
                Box::new(instance.map_err(|fault| self.faulted(hook, &fault, began))?)
            }
        };
        Ok(HookCall { hooks: self, context, hook, began, instance })
    }

    pub fn parse(&self, hook: &str, reply: &str) -> HookResult<Value> {
        api::encoding::json::parse(reply.as_bytes())
            .map(|parsed| parsed.value)
            .map_err(|problem| self.broken(hook, format!("its reply is not JSON: {problem}")))
    }

    fn field_errors(&self, found: Vec<Blame>) -> FieldErrors {
        let cut = |text: &str| api::shorten(text, MESSAGE_BYTES).to_owned();
        let mut errors = FieldErrors::default();
        for Blame { field, reason, detail, value } in found {
            let value = value.and_then(|value| self.parse("", &value).ok());
            errors.add(Reason::from_name(&reason), cut(&field), value, cut(&detail));
        }
        errors
    }

    pub fn accept_field_errors(&self, found: Vec<runtime::FieldError>) -> FieldErrors {
        let blame = |runtime::FieldError { field, reason, detail, value }| Blame { field, reason, detail, value };
        self.field_errors(found.into_iter().map(blame).collect())
    }

    pub fn accept_denial(&self, target: &Target, denial: &Denial) -> Status {
        self.whole_status(&target.served, &denial.message).unwrap_or_else(|| {
            let why = api::shorten(&denial.message, MESSAGE_BYTES);
            let refusal = target.subject().forbidden(format!("denied by plugin {:?}: {why}", self.name));
            let code = if (400..500).contains(&denial.code) { denial.code } else { 403 };
            Status { details: refusal.details, ..Status::new(code, refusal.message) }
        })
    }

    /// What a pure hook's error about one object comes to.
    pub fn pure_failure(&self, hook: &str, object: &Value, why: &str) -> HookFailure {
        let Some(found) = serde_json::from_str::<Vec<Blame>>(why).ok().filter(|found| !found.is_empty()) else {
            return self.broken(hook, why);
        };
        let failure = if found[0].reason == UNREADABLE { HookFailure::Unreadable } else { HookFailure::Invalid };
        let group = api::object::split_api_version(object["apiVersion"].text()).0;
        failure(
            Subject { group, kind: object["kind"].text(), name: object.name() }.invalid(&self.field_errors(found).0),
        )
    }

    /// An object that a hook has changed, pruned, and still the same object.
    pub fn accept_change(&self, hook: &str, served: &Served, before: &Value, reply: &str) -> HookResult<Value> {
        let mut after = self.parse(hook, reply)?;
        let strategy = served.resource.definition.strategy;
        let generation =
            (strategy.own_generation && hook == "prepare").then(|| after.at("metadata").unset("generation"));
        keep_identity(before, &mut after).map_err(|problem| self.broken(hook, problem))?;
        if let Some(generation) = generation {
            after.set_meta("generation", generation.as_i64().filter(|generation| *generation > 0));
        }
        if after["kind"] == served.kind() && !self.has_type_of(served) {
            served.prune(&mut after).map_err(|problem| self.broken(hook, problem))?;
        }
        Ok(after)
    }

    /// The writes that a hook has asked for, each to a version that the plugin has.
    pub fn accept_follow_ups(&self, hook: &str, asked: &[String]) -> HookResult<Vec<FollowUp>> {
        if asked.len() > MAX_FOLLOW_UPS {
            return Err(self.broken(hook, format_args!("it asks for more than {MAX_FOLLOW_UPS} follow-ups")));
        }
        let accept = |text: &String| {
            let write = FollowUp::read(&self.parse(hook, text)?)
                .map_err(|problem| self.broken(hook, format_args!("a follow-up is malformed: {problem}")))?;
            let mut resources = self.manifest.resources.iter();
            let own = resources.find(|own| own.group == write.group && own.names.plural == write.resource);
            if own.filter(|own| own.computed.is_none()).and_then(|own| own.version(&write.version)).is_none() {
                let name = api::status::qualified(&write.resource, &write.group);
                return Err(self.broken(hook, format_args!("it does not store {name} in {:?}", write.version)));
            }
            if write.update.as_ref().is_some_and(|object| object.meta("resourceVersion").text().is_empty()) {
                return Err(self.broken(hook, "a follow-up's update has no resourceVersion"));
            }
            Ok(write)
        };
        asked.iter().map(accept).collect()
    }

    fn has_type_of(&self, served: &Served) -> bool {
        served.resource.definition.strategy.typed && self.manifest.serves(served.group(), served.plural())
    }

    /// A typed resource's own plugin may word the whole of a refusal, as a `Status`.
    fn whole_status(&self, served: &Served, message: &str) -> Option<Status> {
        let mut status: Status = serde_json::from_str(message).ok().filter(|_| self.has_type_of(served))?;
        status.message.truncate(status.message.floor_char_boundary(api::limits::MIB));
        status.details.iter_mut().for_each(|details| details.causes.truncate(api::limits::FIELD_ERRORS));
        (400..600).contains(&status.code).then_some(status)
    }
}

impl HookCall<'_> {
    /// Gives the instance back to the request, unless it faulted.
    pub fn end<T>(mut self, outcome: Result<T, Fault>, result: &'static str) -> HookResult<T> {
        self.instance.take_warnings().iter().for_each(|warning| self.context.warn(warning));
        let reply = outcome.map_err(|fault| self.hooks.faulted(self.hook, &fault, self.began))?;
        if !self.instance.take_follow_ups().is_empty() {
            return Err(self.hooks.broken(self.hook, "only a subresource or a deletion may have follow-ups"));
        }
        self.hooks.metrics.call(self.hook, result, self.began.elapsed());
        self.context.hold(self.instance);
        Ok(reply)
    }

    /// Field errors go into `errors`, and leave no reply.
    pub fn collect<T>(
        mut self,
        write: &Attributes<'_>,
        verdict: Verdict<T>,
        errors: &mut FieldErrors,
    ) -> HookResult<Option<T>> {
        let hooks = self.hooks;
        let hook = self.hook;
        let result = match &verdict {
            Ok(Err(Failure::Broken(_))) => "error",
            Ok(Err(_)) => "refused",
            _ => "ok",
        };
        let named = self.instance.take_guards();
        let verdict = self.end(verdict, result)?;
        if let Some(guards) = write.guards {
            named.iter().try_for_each(|name| guards.name(&hooks.name, name)).map_err(|why| hooks.broken(hook, why))?;
        }
        match verdict {
            Ok(reply) => Ok(Some(reply)),
            Err(Failure::Broken(why)) => Err(hooks.broken(hook, why)),
            Err(Failure::Invalid(found)) if found.is_empty() => {
                Err(hooks.broken(hook, "it found the object invalid, and named no field"))
            }
            Err(Failure::Invalid(found)) => {
                let is_unreadable = found[0].reason == UNREADABLE;
                let found = hooks.accept_field_errors(found);
                if is_unreadable {
                    return Err(HookFailure::Unreadable(invalid(write, &found)));
                }
                errors.extend(found);
                Ok(None)
            }
            Err(Failure::Denied(denial)) => Err(HookFailure::Denied(hooks.accept_denial(write.target, &denial))),
        }
    }

    pub fn decide<T>(self, write: &Attributes<'_>, verdict: Verdict<T>) -> HookResult<T> {
        let mut errors = FieldErrors::default();
        self.collect(write, verdict, &mut errors)?.ok_or_else(|| HookFailure::Invalid(invalid(write, &errors)))
    }
}

fn invalid(write: &Attributes<'_>, errors: &FieldErrors) -> Status {
    write.target.served.invalid_subject(&write.target.name).invalid(&errors.0)
}
