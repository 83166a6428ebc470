//! Mutating and validating admission webhooks.

use std::sync::Arc;
use std::time::Duration;

use crate::endpoint::Endpoint;
use crate::expressions::{Compiler, Expression, Inputs, Purpose, conditions_hold};
use crate::matching::{self, Selectors};
use crate::review::{patched, request};

use api::manifest::{AdmissionRule, Phase, WEBHOOK_GROUP};

use api::{Json, Result, Status};
use arc_swap::ArcSwap;
use async_trait::async_trait;

use model::{Admission, Attributes, Authorizer};
use serde_json::{Value, json};
use store::Revision;
use store::cache::Collection;

type IsIgnored = Box<dyn Fn(&Value) -> bool + Send + Sync>;

/// The webhooks of one phase.
pub struct Webhooks {
    phase: Phase,
    configurations: Arc<Collection>,
    namespaces: Arc<Collection>,
    authorizer: Arc<dyn Authorizer>,
    is_ignored: IsIgnored,
    /// The webhooks, and the revision of the configurations that they were read at.
    known: ArcSwap<(Revision, Arc<[Webhook]>)>,
}

struct Webhook {
    source: Value,
    endpoint: Endpoint,
    rules: Vec<AdmissionRule>,
    selectors: Selectors,
    conditions: Vec<Expression>,
    authorizer: Arc<dyn Authorizer>,
}

impl Webhooks {
    pub fn new(
        phase: Phase,
        configurations: Arc<Collection>,
        namespaces: Arc<Collection>,
        authorizer: Arc<dyn Authorizer>,
    ) -> Self {
        Self {
            phase,
            configurations,
            namespaces,
            authorizer,
            is_ignored: Box::new(|_| false),
            known: ArcSwap::default(),
        }
    }

    /// Leaves out the configurations that `is_ignored` picks.
    pub fn ignoring(self, is_ignored: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self { is_ignored: Box::new(is_ignored), ..self }
    }

    /// In the order of their configurations' names.
    fn configured(&self) -> Arc<[Webhook]> {
        let changed_at = self.configurations.changed_at();
        let known = self.known.load();
        if known.0 == changed_at {
            return known.1.clone();
        }
        let snapshot = self.configurations.snapshot();
        let sources =
            snapshot.all().filter(|stored| !(self.is_ignored)(&stored.value())).flat_map(|stored| declared(stored));
        let hooks: Arc<[Webhook]> =
            sources.map(|source| Webhook::new(source, self.namespaces.clone(), self.authorizer.clone())).collect();
        self.known.store(Arc::new((changed_at, hooks.clone())));
        hooks
    }
}

#[async_trait]
impl Admission for Webhooks {
    fn name(&self) -> &str {
        match self.phase {
            Phase::Mutate => "MutatingAdmissionWebhook",
            Phase::Validate => "ValidatingAdmissionWebhook",
        }
    }

    async fn mutate(&self, write: &Attributes<'_>, object: &mut Value) -> Result<bool> {
        let hooks = (self.phase == Phase::Mutate).then(|| self.configured()).filter(|hooks| !hooks.is_empty());
        let Some(hooks) = hooks else { return Ok(false) };
        Box::pin(mutate(write, &hooks, object)).await
    }

    async fn validate(&self, write: &Attributes<'_>, object: &Value) -> Result<()> {
        let hooks = (self.phase == Phase::Validate).then(|| self.configured()).filter(|hooks| !hooks.is_empty());
        let Some(hooks) = hooks else { return Ok(()) };
        Box::pin(validate(write, &hooks, object)).await
    }
}

/// A configuration that cannot be read may have judged anything, so it stands as a webhook that fails every write.
fn declared(stored: &store::cache::Object) -> Vec<Value> {
    let unreadable = |cause| json!({ "name": format!("{}, which cannot be read: {cause}", stored.name()), "rules": [AdmissionRule::everything()] });
    stored
        .parse()
        .map_or_else(|cause| vec![unreadable(cause)], |configuration| configuration["webhooks"].items().to_vec())
}

async fn mutate(write: &Attributes<'_>, hooks: &[Webhook], object: &mut Value) -> Result<bool> {
    let mut last_change = None;
    for (index, hook) in hooks.iter().enumerate() {
        if let Some(changed) = hook.run(write, object, Phase::Mutate).await? {
            *object = changed;
            last_change = Some(index);
        }
    }
    // Those that ask for it run once more, if the object has changed since they last saw it.
    let mut is_changed_again = false;
    for (index, hook) in hooks.iter().enumerate() {
        if hook.source["reinvocationPolicy"] == "IfNeeded"
            && (is_changed_again || last_change > Some(index))
            && let Some(changed) = hook.run(write, object, Phase::Mutate).await?
        {
            *object = changed;
            is_changed_again = true;
        }
    }
    Ok(last_change.is_some())
}

async fn validate(write: &Attributes<'_>, hooks: &[Webhook], object: &Value) -> Result<()> {
    let mut runs = Vec::new();
    for hook in hooks {
        runs.push(hook.run(write, object, Phase::Validate));
    }
    futures::future::join_all(runs).await.into_iter().try_for_each(|outcome| outcome.map(drop))
}

impl Webhook {
    fn new(source: Value, namespaces: Arc<Collection>, authorizer: Arc<dyn Authorizer>) -> Self {
        Self {
            authorizer,
            endpoint: Endpoint::new(&source["clientConfig"], &source["admissionReviewVersions"]),
            rules: api::encoding::typed(&source["rules"]).unwrap_or_default(),
            selectors: Selectors::new(&source["namespaceSelector"], &source["objectSelector"], namespaces),
            conditions: source["matchConditions"]
                .items()
                .iter()
                .map(|condition| Compiler::default().load(condition["expression"].text(), Purpose::Condition))
                .collect(),
            source,
        }
    }

    async fn run(&self, write: &Attributes<'_>, object: &Value, phase: Phase) -> Result<Option<Value>> {
        // A webhook never judges the objects that configure webhooks, so a broken one can be removed.
        let served = matching::version(write, self.rules.iter(), self.source["matchPolicy"] != "Exact")
            .filter(|served| served.group() != WEBHOOK_GROUP);
        let Some(served) = served.filter(|_| self.selectors.select(write, object)) else { return Ok(None) };
        let mut new = matching::shown(write, &served, object).await?;
        // kube-apiserver generates a name only after mutation, and webhooks tell by its absence that they may choose one.
        let hides_name = phase == Phase::Mutate && write.target.is_name_generated && object.name() == write.target.name;
        if hides_name {
            new.to_mut().set_meta("name", Value::Null);
        }
        let old = matching::shown(write, &served, write.old.unwrap_or(&Value::Null)).await?;
        let name = self.source["name"].text();
        let request = request(write, &served, &new, &old);
        if !self.conditions_hold(write, Inputs::new(&request, &new, &old)).await? {
            return Ok(None);
        }
        // Other requests may need this one's plugin instances while it waits.
        write.context.release_held();
        let response = match self.ask(request).await {
            Ok(response) => response,
            Err(problem) if self.source["failurePolicy"] != "Ignore" => {
                return Err(Status::internal(format!("failed calling webhook {name:?}: {problem}")));
            }
            Err(problem) => {
                write.context.annotate(|| format!("failed-open.admission.k8s.io/{name}"), &problem);
                return Ok(None);
            }
        };
        response["warnings"].texts().for_each(|warning| write.context.warn(warning));
        response["auditAnnotations"]
            .entries()
            .iter()
            .for_each(|(key, value)| write.context.annotate(|| format!("{name}/{key}"), value.text()));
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
        let mut changed = patched(write, &new, patch)
            .map_err(|problem| Status::internal(format!("admission webhook {name:?} gave a bad patch: {problem}")))?;
        if changed == *new {
            return Ok(None);
        }
        if hides_name && changed.name().is_empty() {
            changed.set_meta("name", object.name());
        }
        Ok(Some(matching::taken_back(write, &served, changed).await?))
    }

    async fn ask(&self, request: Value) -> Result<Value, String> {
        let timeout = Duration::from_secs(self.source["timeoutSeconds"].as_u64().unwrap_or(10));
        self.endpoint.review("admission.k8s.io", "AdmissionReview", request, timeout).await
    }

    async fn conditions_hold(&self, write: &Attributes<'_>, inputs: Inputs<'_>) -> Result<bool> {
        if self.conditions.is_empty() {
            return Ok(true);
        }
        match inputs
            .evaluate(
                write,
                &*self.authorizer,
                &self.conditions[..],
                &mut std::time::Duration::default(),
                conditions_hold,
            )
            .await?
        {
            Err(problem) if self.source["failurePolicy"] != "Ignore" => Err(write.target.subject().forbidden(problem)),
            outcome => Ok(outcome.unwrap_or(false)),
        }
    }
}
