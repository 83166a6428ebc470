//! ValidatingAdmissionPolicies, as their bindings apply them.

mod binding;
mod matcher;
mod policy;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use api::manifest::WEBHOOK_GROUP;
use api::{Json, Result, Status};
use arc_swap::ArcSwap;
use async_trait::async_trait;
use model::{Admission, Attributes, Authorizer, Namespaces, ParentResources, Served};
use serde_json::{Value, json};
use store::Revision;
use store::cache::Collection;

use self::binding::Binding;
use self::policy::{Policy, Violation};
use crate::expressions::Inputs;
use crate::{matching, review};

pub const POLICIES: &str = "validatingadmissionpolicies";
pub const BINDINGS: &str = "validatingadmissionpolicybindings";

/// Where the policies and what they read are found.
pub struct PolicySources {
    pub policies: Arc<Collection>,
    pub bindings: Arc<Collection>,
    pub namespaces: Arc<dyn Namespaces>,
    pub authorizer: Arc<dyn Authorizer>,
    pub parent: Arc<dyn ParentResources>,
}

/// Each policy with its bindings, in the order of their names.
type Bound = Arc<[(Arc<Policy>, Vec<Binding>)]>;

pub struct Policies {
    sources: PolicySources,
    /// With the revisions of the policies and the bindings that they were read at.
    known: ArcSwap<([Revision; 2], Bound)>,
}

/// What the policies make of one write.
struct Hearing<'a> {
    sources: &'a PolicySources,
    write: &'a Attributes<'a>,
    object: &'a Value,
    /// Only the first is reported, but the others still warn and annotate.
    denial: Option<Status>,
    audited: Vec<Value>,
    /// The CPU time of the policy that is being heard, over all its bindings and parameters.
    spent: Duration,
    annotations: BTreeMap<String, Vec<String>>,
}

impl Policies {
    pub fn new(sources: PolicySources) -> Self {
        Self { sources, known: ArcSwap::default() }
    }

    fn bound(&self) -> Result<Bound> {
        let PolicySources { policies, bindings, namespaces, .. } = &self.sources;
        let changed_at = [policies.changed_at(), bindings.changed_at()];
        let known = self.known.load();
        if known.0 == changed_at {
            return Ok(known.1.clone());
        }
        // One that cannot be read may have judged anything.
        let read = |stored: &store::cache::Object| {
            stored.parse().map_err(|cause| {
                Status::internal(format!("the admission policy or binding {:?} cannot be read: {cause}", stored.name()))
            })
        };
        let mut by_policy: BTreeMap<String, Vec<Binding>> = BTreeMap::new();
        for stored in bindings.snapshot().all() {
            let binding = Binding::new(read(stored)?, namespaces.cached());
            by_policy.entry(binding.policy_name().into()).or_default().push(binding);
        }
        // One that has not changed need not be compiled again.
        let load = |source: Value| {
            let earlier = known.1.binary_search_by(|(policy, _)| policy.name().cmp(source.name())).ok();
            let kept = earlier.map(|at| known.1[at].0.clone()).filter(|policy| policy.source["spec"] == source["spec"]);
            kept.unwrap_or_else(|| Arc::new(Policy::new(source, namespaces.cached())))
        };
        let bound = by_policy
            .into_iter()
            .filter_map(|(name, bindings)| Some(read(&*policies.get(&name)?).map(|source| (load(source), bindings))));
        let bound: Bound = bound.collect::<Result<_>>()?;
        self.known.store(Arc::new((changed_at, bound.clone())));
        Ok(bound)
    }
}

#[async_trait]
impl Admission for Policies {
    fn name(&self) -> &str {
        "ValidatingAdmissionPolicy"
    }

    async fn validate(&self, write: &Attributes<'_>, object: &Value) -> Result<()> {
        let served = &write.target.served;
        // A policy never judges policies, so a broken one can be removed.
        if self.sources.bindings.is_empty()
            || (served.group() == WEBHOOK_GROUP && [POLICIES, BINDINGS].contains(&served.plural()))
        {
            return Ok(());
        }
        let hearing = Hearing {
            sources: &self.sources,
            write,
            object,
            denial: None,
            audited: Vec::new(),
            spent: Duration::ZERO,
            annotations: BTreeMap::new(),
        };
        Box::pin(hearing.hold(self.bound()?)).await
    }
}

impl Hearing<'_> {
    async fn hold(mut self, bound: Bound) -> Result<()> {
        let Self { write, object, .. } = self;
        for (policy, bindings) in bound.iter() {
            let Some(served) = policy.matcher.version(write, object) else { continue };
            self.spent = Duration::ZERO;
            match policy.param_resource(write, &*self.sources.parent).await {
                Ok(params) => {
                    for binding in bindings.iter().filter(|binding| binding.matcher.version(write, object).is_some()) {
                        self.apply(policy, binding, &served, params.as_ref()).await?;
                    }
                }
                Err(problem) if policy.fails_closed() => {
                    self.deny(policy, None, &Violation::error(format!("failed to configure policy: {problem}")));
                }
                Err(_) => {}
            }
        }
        for (key, values) in self.annotations {
            write.context.annotate(|| key, &values.join(", "));
        }
        if !self.audited.is_empty() {
            let key = || "validation.policy.admission.k8s.io/validation_failure".into();
            write.context.annotate(key, &Value::Array(self.audited).to_string());
        }
        self.denial.map_or(Ok(()), Err)
    }

    async fn apply(
        &mut self,
        policy: &Policy,
        binding: &Binding,
        served: &Served,
        params: Option<&Served>,
    ) -> Result<()> {
        let Self { write, sources, .. } = *self;
        let gathered = async {
            let params = binding.params(params, write).await?;
            let show = async |object| {
                let shown = matching::shown(write, served, object).await;
                shown.map_err(|failure| format!("failed to convert object version: {}", Status::from(failure).message))
            };
            Ok::<_, String>((params, show(self.object).await?, show(write.old.unwrap_or(&Value::Null)).await?))
        };
        let (all_params, object, old) = match gathered.await {
            Ok(gathered) => gathered,
            Err(problem) => {
                if policy.fails_closed() {
                    self.deny(
                        policy,
                        Some(binding),
                        &Violation::error(format!("failed to configure binding: {problem}")),
                    );
                }
                return Ok(());
            }
        };
        let mut request = review::request(write, served, &Value::Null, &Value::Null);
        if write.target.is_name_generated {
            request.set("name", object.name());
        }
        let namespace = self.namespace().await?;
        let compiled = policy.compiled();
        for params in &all_params {
            let inputs = Inputs {
                params,
                namespace: &namespace,
                variables: &compiled.variables,
                ..Inputs::new(&request, &object, &old)
            };
            let verdict = inputs.evaluate(write, &*sources.authorizer, policy, &mut self.spent, Policy::judge).await?;
            verdict.violations.iter().for_each(|violation| self.enforce(policy, binding, violation));
            verdict
                .annotation_errors
                .into_iter()
                .for_each(|error| self.deny(policy, Some(binding), &Violation::error(error)));
            for (key, value) in verdict.annotations {
                let values = self.annotations.entry(format!("{}/{key}", policy.name())).or_default();
                values.extend(Some(value).filter(|value| !values.contains(value)));
            }
        }
        Ok(())
    }

    async fn namespace(&self) -> Result<Value> {
        let (name, namespaces) = (&self.write.target.namespace, &self.sources.namespaces);
        let mut namespace = match namespaces.cached().get(name) {
            Some(stored) => stored.value(),
            None if name.is_empty() => return Ok(Value::Null),
            None => namespaces.latest(name).await?.unwrap_or_default(),
        };
        namespace.set_meta("managedFields", Value::Null);
        Ok(namespace)
    }

    fn enforce(&mut self, policy: &Policy, binding: &Binding, violation: &Violation) {
        let (message, actions) = (&violation.message, binding.actions());
        if actions.has_text("Deny") {
            self.deny(policy, Some(binding), violation);
        }
        if actions.has_text("Warn") {
            self.write.context.warn(&format!("Validation failed for {}: {message}", describe(policy, Some(binding))));
        }
        // kube-apiserver keeps only the first.
        if actions.has_text("Audit") && self.audited.is_empty() {
            self.audited.push(json!({
                "message": message, "policy": policy.name(), "binding": binding.name(),
                "expressionIndex": violation.index, "validationActions": actions,
            }));
        }
    }

    fn deny(&mut self, policy: &Policy, binding: Option<&Binding>, violation: &Violation) {
        self.denial.get_or_insert_with(|| {
            let why = format!("{} denied request: {}", describe(policy, binding), violation.message);
            let (code, reason) = match violation.reason.as_str() {
                reason @ "Unauthorized" => (401, reason),
                reason @ "Forbidden" => (403, reason),
                reason @ "RequestEntityTooLarge" => (413, reason),
                _ => (422, "Invalid"),
            };
            Status { code, reason: reason.into(), ..self.write.target.subject().forbidden(&why) }
                .with_cause("", why, "")
        });
    }
}

fn describe(policy: &Policy, binding: Option<&Binding>) -> String {
    let with = binding.map(|binding| format!(" with binding '{}'", binding.name())).unwrap_or_default();
    format!("ValidatingAdmissionPolicy '{}'{with}", policy.name())
}
