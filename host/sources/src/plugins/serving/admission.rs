//! A plugin as a step of admission.

use std::sync::Arc;

use admission::matching::{self, Selectors};
use api::Result;
use api::manifest::Phase;
use api::object::differences;
use api::plugin::AdmissionSettings;
use async_trait::async_trait;
use model::{Admission, Attributes, HookResult, Served};
use serde_json::Value;

use super::hooks::Hooks;

pub struct PluginAdmission {
    pub hooks: Arc<Hooks>,
    pub settings: AdmissionSettings,
    pub selectors: Selectors,
    /// False if the plugin has no rules, or `--disable-admission-plugins` names it.
    pub is_enforced: bool,
}

impl PluginAdmission {
    /// The version in which the plugin sees this write, if it does.
    fn version(&self, phase: Phase, write: &Attributes<'_>, object: &Value) -> Option<Served> {
        let rules = self.hooks.manifest.admission.iter().filter(|rule| rule.phase == phase);
        matching::version(write, rules, true).filter(|_| self.selectors.select(write, object))
    }

    /// The plugin's own answer, before monitor mode and the failure policy apply. It is the changed object, if any.
    pub async fn consult(&self, phase: Phase, write: &Attributes<'_>, object: &Value) -> HookResult<Option<Value>> {
        let Some(served) = self.version(phase, write, object).filter(|_| phase == Phase::Validate || !object.is_null())
        else {
            return Ok(None);
        };
        let new = matching::shown(write, &served, object).await?;
        let old = matching::shown(write, &served, write.old.unwrap_or(&Value::Null)).await?;
        let (topic, answer) = match phase {
            Phase::Mutate => ("mutation", self.hooks.mutate(write, &served, &new, &old).await),
            Phase::Validate => ("validation", self.hooks.admit(write, &served, &new, &old).await.map(|()| None)),
        };
        match &answer {
            Ok(None) => self.hooks.annotate(write.context, topic, "allowed"),
            Ok(Some(_)) => self.hooks.annotate(write.context, topic, "changed"),
            Err(failure) => self.hooks.annotate(write.context, topic, &failure.to_string()),
        }
        match answer? {
            Some(changed) => Box::pin(matching::taken_back(write, &served, changed)).await.map(Some),
            None => Ok(None),
        }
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

    async fn mutate(&self, write: &Attributes<'_>, object: &mut Value) -> Result<bool> {
        let Some(changed) = self.decide(Phase::Mutate, write, object).await? else { return Ok(false) };
        *object = changed;
        Ok(true)
    }

    async fn validate(&self, write: &Attributes<'_>, object: &Value) -> Result<()> {
        self.decide(Phase::Validate, write, object).await.map(drop)
    }
}
