//! Mutating and validating admission webhooks.

use std::sync::Arc;
use std::time::Duration;

use api::cel::{Budget, Program, Ty, Val};
use api::manifest::{AdmissionRule, Phase};
use api::schema::Shape;
use api::{Json, Result, Status};
use arc_swap::ArcSwap;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use store::Revision;
use store::cache::Collection;

use super::Endpoint;
use super::matching::{self, Selectors};
use crate::catalog::Served;
use crate::options::Service;
use crate::parent::registration::is_ours;
use crate::strategy::{CREATE, DELETE, Write};

pub const GROUP: &str = "admissionregistration.k8s.io";
/// In the order of the phases.
pub const CONFIGURATIONS: [&str; 2] = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
const VARIABLES: [&str; 3] = ["object", "oldObject", "request"];

type Hooks = Arc<[Webhook]>;

/// A collection of configurations, and the hooks that were read from it at some revision.
type Configured = (Arc<Collection>, ArcSwap<(Revision, Hooks)>);

pub struct Webhooks {
    phases: [Configured; 2],
    /// The webhooks that we register for this Service are our own plugins, which have already run.
    service: Option<Service>,
}

pub struct Webhook {
    source: Value,
    endpoint: Endpoint,
    rules: Vec<AdmissionRule>,
    selectors: Selectors,
    conditions: Vec<Result<Program, String>>,
}

pub fn compile_condition(expression: &str) -> Result<Program, String> {
    Program::compile(expression, &VARIABLES.map(|name| (name, Ty::Dyn)), &Ty::Bool)
}

impl Webhooks {
    pub fn new(collections: [Arc<Collection>; 2], service: Option<Service>) -> Self {
        Self { phases: collections.map(|collection| (collection, ArcSwap::default())), service }
    }

    /// In the order of their configurations' names.
    pub fn configured(&self, phase: Phase) -> Hooks {
        let (collection, known) = &self.phases[phase as usize];
        let (changed_at, current) = (collection.changed_at(), known.load());
        if current.0 == changed_at {
            return current.1.clone();
        }
        let is_foreign = |stored: &&Arc<store::cache::Object>| {
            self.service.as_ref().is_none_or(|service| !is_ours(&stored.value(), service))
        };
        let hooks: Hooks = collection
            .snapshot()
            .all()
            .filter(is_foreign)
            .flat_map(|stored| declared(stored))
            .map(Webhook::new)
            .collect();
        known.store(Arc::new((changed_at, hooks.clone())));
        hooks
    }
}

/// A configuration that cannot be read may have judged anything, so it stands as a webhook that fails every write.
fn declared(stored: &store::cache::Object) -> Vec<Value> {
    let unreadable = |cause| json!({ "name": format!("{}, which cannot be read: {cause}", stored.name()), "rules": [AdmissionRule::everything()] });
    stored
        .parse()
        .map_or_else(|cause| vec![unreadable(cause)], |configuration| configuration["webhooks"].items().to_vec())
}

pub async fn mutate(write: &Write<'_>, hooks: &[Webhook], object: &mut Value) -> Result<bool> {
    let mut last_change = None;
    for (index, hook) in hooks.iter().enumerate() {
        if let Some(changed) = hook.run(write, object, Phase::Mutate).await? {
            (*object, last_change) = (changed, Some(index));
        }
    }
    // Those that ask for it run once more, if the object has changed since they last saw it.
    let mut is_changed_again = false;
    for (index, hook) in hooks.iter().enumerate() {
        if hook.source["reinvocationPolicy"] == "IfNeeded"
            && (is_changed_again || last_change > Some(index))
            && let Some(changed) = hook.run(write, object, Phase::Mutate).await?
        {
            (*object, is_changed_again) = (changed, true);
        }
    }
    Ok(last_change.is_some())
}

pub async fn validate(write: &Write<'_>, hooks: &[Webhook], object: &Value) -> Result<()> {
    let mut runs = Vec::new();
    for hook in hooks {
        runs.push(hook.run(write, object, Phase::Validate));
    }
    futures::future::join_all(runs).await.into_iter().try_for_each(|outcome| outcome.map(drop))
}

impl Webhook {
    fn new(source: Value) -> Self {
        Self {
            endpoint: Endpoint::new(&source["clientConfig"], &source["admissionReviewVersions"]),
            rules: api::encoding::typed(&source["rules"]).unwrap_or_default(),
            selectors: Selectors::new(&source["namespaceSelector"], &source["objectSelector"]),
            conditions: source["matchConditions"]
                .items()
                .iter()
                .map(|condition| compile_condition(condition["expression"].text()))
                .collect(),
            source,
        }
    }

    async fn run(&self, write: &Write<'_>, object: &Value, phase: Phase) -> Result<Option<Value>> {
        // A webhook never judges the objects that configure webhooks, so a broken one can be removed.
        let served = matching::version(write, self.rules.iter(), self.source["matchPolicy"] != "Exact")
            .filter(|served| served.group() != GROUP);
        let Some(served) = served.filter(|_| self.selectors.select(write, object)) else { return Ok(None) };
        let (new, old) = (
            matching::shown(write, &served, object).await?,
            matching::shown(write, &served, write.old.unwrap_or(&Value::Null)).await?,
        );
        let name = self.source["name"].text();
        let response = match self.ask(request(write, &served, &new, &old)).await {
            Ok(Some(response)) => response,
            Err(problem) if self.source["failurePolicy"] != "Ignore" => {
                return Err(Status::internal(format!("failed calling webhook {name:?}: {problem}")));
            }
            outcome => {
                return Ok(outcome.err().and_then(|problem| {
                    write.call.annotate(|| format!("failed-open.admission.k8s.io/{name}"), &problem);
                    None
                }));
            }
        };
        response["warnings"].texts().for_each(|warning| write.call.warn(warning));
        response["auditAnnotations"]
            .entries()
            .iter()
            .for_each(|(key, value)| write.call.annotate(|| format!("{name}/{key}"), value.text()));
        if !response["allowed"].is_true() {
            let status: Status = api::encoding::typed(&response["status"]).unwrap_or_default();
            let why = [&status.message, &status.reason]
                .into_iter()
                .find(|why| !why.is_empty())
                .map_or(" without explanation".into(), |why| format!(": {why}"));
            return Err(Status {
                code: status.code.clamp(400, 599),
                message: format!("admission webhook {name:?} denied the request{why}"),
                ..status
            });
        }
        let Some(patch) = response["patch"].as_str().filter(|_| phase == Phase::Mutate && !new.is_null()) else {
            return Ok(None);
        };
        let changed = patched(&new, patch)
            .map_err(|problem| Status::internal(format!("admission webhook {name:?} gave a bad patch: {problem}")))?;
        if changed == *new { Ok(None) } else { matching::taken_back(write, &served, changed).await.map(Some) }
    }

    /// None if a match condition rules the request out.
    async fn ask(&self, request: Value) -> Result<Option<Value>, String> {
        if !self.conditions_hold(&request)? {
            return Ok(None);
        }
        let timeout = Duration::from_secs(self.source["timeoutSeconds"].as_u64().unwrap_or(10));
        self.endpoint.review("admission.k8s.io", "AdmissionReview", request, timeout).await.map(Some)
    }

    /// One that is false wins over one that fails.
    fn conditions_hold(&self, request: &Value) -> Result<bool, String> {
        let variables = VARIABLES.map(|name| {
            (name, Val::from_json(if name == "request" { request } else { &request[name] }, Shape::unknown()))
        });
        let (mut budget, mut outcome) = (Budget::default(), Ok(true));
        for condition in &self.conditions {
            match condition.as_ref().map(|program| program.evaluate(&variables, &mut budget)) {
                Ok(Ok(Val::Bool(true))) => {}
                Ok(Ok(Val::Bool(false))) => return Ok(false),
                other => {
                    outcome = Err(format!(
                        "a match condition failed: {:?}",
                        other.map(|value| value.map(|_| "it is not a boolean"))
                    ))
                }
            }
        }
        outcome
    }
}

fn patched(object: &Value, encoded: &str) -> Result<Value, String> {
    let patch = api::encoding::json::parse(&BASE64_STANDARD.decode(encoded).map_err(|error| error.to_string())?)?.value;
    let mut changed = object.clone();
    api::patch::json::check(&patch)
        .and_then(|()| api::patch::json::apply(&mut changed, &patch))
        .map_err(|status| status.message)?;
    crate::pipeline::keep_identity(object, &mut changed).map(|()| changed)
}

fn request(write: &Write<'_>, served: &Served, object: &Value, old: &Value) -> Value {
    let target = write.target;
    let kind = |served: &Served| {
        api::discovery::kind_json(target.body_kind().unwrap_or([
            served.group(),
            &served.declared().name,
            served.kind(),
        ]))
    };
    let resource = |served: &Served| json!({ "group": served.group(), "version": served.declared().name, "resource": served.plural() });
    let options = match write.operation {
        CREATE => "CreateOptions",
        DELETE => "DeleteOptions",
        _ => "UpdateOptions",
    };
    let mut request = json!({
        "kind": kind(served), "resource": resource(served), "requestKind": kind(&target.served), "requestResource": resource(&target.served),
        "operation": write.operation, "userInfo": write.call.user, "object": object, "oldObject": old, "dryRun": write.dry_run,
        "options": { "apiVersion": "meta.k8s.io/v1", "kind": options },
    });
    for (key, value) in [
        ("name", &target.name),
        ("namespace", &target.namespace),
        ("subResource", &target.subresource),
        ("requestSubResource", &target.subresource),
    ] {
        request.set(key, Some(value.as_str()).filter(|value| !value.is_empty()));
    }
    request
}
