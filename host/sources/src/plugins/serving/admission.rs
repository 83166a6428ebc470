//! A plugin as a step of admission.

use std::collections::BTreeSet;
use std::sync::Arc;

use admission::matching::{self, Selectors};
use api::Result;
use api::manifest::Phase;
use api::object::differences;
use api::plugin::AdmissionSettings;
use async_trait::async_trait;
use model::{Admission, Attributes, HookResult, Served};
use serde_json::Value;

use super::hooks::{Hooks, encode, request};
use super::repair::{Judge, recover};

pub struct PluginAdmission {
    pub hooks: Arc<Hooks>,
    pub settings: AdmissionSettings,
    pub selectors: Selectors,
    /// False if the plugin has no rules, or `--disable-admission-plugins` names it.
    pub is_enforced: bool,
}

/// One hook of one of the plugin's policies, and the version in which it sees objects.
struct Question {
    phase: Phase,
    policy: u32,
    served: Served,
}

impl PluginAdmission {
    /// The plugin's own answer, before monitor mode and the failure policy apply. It is the changed object, if any.
    pub async fn consult(&self, phase: Phase, write: &Attributes<'_>, object: &Value) -> HookResult<Option<Value>> {
        let rules = self.hooks.manifest.admission.iter().filter(|rule| rule.phase == phase);
        let mut changed = None;
        for policy in rules.clone().map(|rule| rule.policy).collect::<BTreeSet<_>>() {
            let object = changed.as_ref().unwrap_or(object);
            let version = matching::version(write, rules.clone().filter(|rule| rule.policy == policy), true);
            let is_seen = || (phase == Phase::Validate || !object.is_null()) && self.selectors.select(write, object);
            if let Some(served) = version.filter(|_| is_seen()) {
                changed = self.ask(Question { phase, policy, served }, write, object).await?.or(changed);
            }
        }
        Ok(changed)
    }

    async fn ask(&self, question: Question, write: &Attributes<'_>, object: &Value) -> HookResult<Option<Value>> {
        let is_own = self.hooks.manifest.serves(question.served.group(), question.served.plural());
        let judge = if is_own { Judge::Policy } else { Judge::ForeignPolicy };
        let mut mended = None;
        loop {
            let write = Attributes { old: mended.as_ref().or(write.old), ..*write };
            let failure = match self.ask_once(&question, &write, object).await {
                Err(failure) => failure,
                answer => return answer,
            };
            let Some(old) = recover(judge, &write, object, failure)? else { return Ok(None) };
            mended = Some(old);
        }
    }

    async fn ask_once(&self, question: &Question, write: &Attributes<'_>, object: &Value) -> HookResult<Option<Value>> {
        let served = &question.served;
        let new = matching::shown(write, served, object).await?;
        let old = matching::shown(write, served, write.old.unwrap_or(&Value::Null)).await?;
        let answer = self.call(question, write, &new, &old).await;
        let topic = if question.phase == Phase::Mutate { "mutation" } else { "validation" };
        match &answer {
            Ok(None) => self.hooks.annotate(write.context, topic, "allowed"),
            Ok(Some(_)) => self.hooks.annotate(write.context, topic, "changed"),
            Err(failure) => self.hooks.annotate(write.context, topic, &failure.to_string()),
        }
        match answer? {
            Some(changed) => Box::pin(matching::taken_back(write, served, changed)).await.map(Some),
            None => Ok(None),
        }
    }

    async fn call(
        &self,
        Question { phase, policy, served }: &Question,
        write: &Attributes<'_>,
        object: &Value,
        old: &Value,
    ) -> HookResult<Option<Value>> {
        let request = runtime::Request { policy: *policy, ..request(write, served) };
        // In monitor mode, a plugin holds up no write.
        let write = &Attributes { guards: write.guards.filter(|_| !self.settings.monitor), ..*write };
        if *phase == Phase::Validate {
            let mut call = self.hooks.begin(write.context, "admit").await?;
            let verdict = call.instance.admit(request, encode(object).as_ref(), encode(old).as_ref()).await;
            return call.decide(write, verdict).map(|()| None);
        }
        let mut call = self.hooks.begin(write.context, "mutate").await?;
        let verdict = call.instance.mutate(request, &encode(object).unwrap_or_default(), encode(old).as_ref()).await;
        let accept = |reply: String| self.hooks.accept_change("mutate", served, object, &reply);
        Ok(call.decide(write, verdict)?.map(accept).transpose()?.filter(|changed| changed != object))
    }

    /// The plugin's answer under the operator's settings.
    async fn decide(&self, phase: Phase, write: &Attributes<'_>, object: &Value) -> Result<Option<Value>> {
        match self.consult(phase, write, object).await {
            Ok(Some(changed)) if self.settings.monitor => {
                self.report(write, &format!("would have changed {}", differences(object, &changed).join(", ")))
            }
            Err(failure) if self.settings.monitor => self.report(write, &format!("would have refused this: {failure}")),
            Err(failure) if !failure.is_verdict() && self.settings.fails_open() => {
                write.context.warn(&format!("a failure was ignored: {failure}"))
            }
            Err(failure) => return Err(write.prefer_schema_errors(object, failure).into()),
            Ok(changed) => return Ok(changed),
        }
        Ok(None)
    }

    /// Says what the plugin would have done outside monitor mode.
    fn report(&self, write: &Attributes<'_>, what: &str) {
        self.hooks.metrics.monitored.inc();
        self.hooks.annotate(write.context, "monitor", what);
        write.context.warn(&format!("plugin {:?} is in monitor mode, and {what}", self.hooks.name));
    }
}

#[async_trait]
impl Admission for PluginAdmission {
    fn name(&self) -> &str {
        &self.hooks.name
    }

    fn may_guard(&self) -> bool {
        self.hooks.plugin.component().imports_guards
    }

    async fn mutate(&self, write: &Attributes<'_>, object: &mut Value) -> Result<bool> {
        let Some(changed) = self.decide(Phase::Mutate, write, object).await? else { return Ok(false) };
        *object = changed;
        Ok(true)
    }

    async fn validate(&self, write: &Attributes<'_>, object: &Value) -> Result<()> {
        self.decide(Phase::Validate, write, object).await.map(drop)
    }
}
