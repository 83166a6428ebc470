//! One policy, and what it makes of a write.

use std::sync::{Arc, OnceLock};

use api::cel::Val;
use api::object::split_api_version;
use api::{Json, limits};
use model::{Attributes, ParentResources, Served};
use serde_json::Value;
use store::cache::Collection;

use super::matcher::Matcher;
use crate::expressions::{Compiler, Evaluation, Expression, Purpose, Trouble, conditions_hold};

pub struct Policy {
    pub source: Value,
    pub matcher: Matcher,
    /// Compiled when the policy first matches. When aggregated, most of a cluster's never do.
    compiled: OnceLock<Compiled>,
}

pub struct Compiled {
    pub variables: Vec<(String, Expression)>,
    conditions: Vec<Expression>,
    /// Each with its `messageExpression`.
    validations: Vec<(Expression, Option<Expression>)>,
    annotations: Vec<Expression>,
}

#[derive(Default)]
pub struct Verdict {
    pub violations: Vec<Violation>,
    pub annotations: Vec<(String, String)>,
    /// These deny the request, whatever the binding's actions are.
    pub annotation_errors: Vec<String>,
}

pub struct Violation {
    /// Of the validation.
    pub index: usize,
    pub message: String,
    pub reason: String,
}

impl Violation {
    pub fn error(message: String) -> Self {
        Self { index: 0, message, reason: String::new() }
    }
}

impl Policy {
    pub fn new(source: Value, namespaces: &Arc<Collection>) -> Self {
        Self {
            matcher: Matcher::new(&source["spec"]["matchConstraints"], namespaces),
            source,
            compiled: OnceLock::new(),
        }
    }

    pub fn name(&self) -> &str {
        self.source.name()
    }

    fn param_kind(&self) -> &Value {
        &self.source["spec"]["paramKind"]
    }

    /// What serves the policy's parameters, if it takes any.
    pub async fn param_resource(
        &self,
        write: &Attributes<'_>,
        parent: &dyn ParentResources,
    ) -> Result<Option<Served>, String> {
        if self.param_kind().is_null() {
            return Ok(None);
        }
        // Reading them may wait for the parent, a conversion webhook or an instance.
        write.context.release_held();
        find_kind(self.param_kind(), write, parent).await.map(Some)
    }

    pub fn fails_closed(&self) -> bool {
        self.source["spec"]["failurePolicy"] != "Ignore"
    }

    fn listed(&self, key: &str) -> &[Value] {
        self.source["spec"][key].items()
    }

    pub fn compiled(&self) -> &Compiled {
        self.compiled.get().unwrap_or_else(|| fairness::blocking(|| self.compiled.get_or_init(|| self.compile())))
    }

    fn compile(&self) -> Compiled {
        let mut compiler = Compiler::new(!self.param_kind().is_null()).with_variables();
        let declare = |variable: &Value| {
            let name = variable["name"].text();
            (name.into(), compiler.declare(name, variable["expression"].text()))
        };
        let variables = self.listed("variables").iter().map(declare).collect();
        let condition = |source: &Value| compiler.load(source["expression"].text(), Purpose::Condition);
        let message =
            |source: &Value| source["messageExpression"].as_str().map(|text| compiler.load(text, Purpose::Message));
        let annotation = |source: &Value| compiler.load(source["valueExpression"].text(), Purpose::Annotation);
        Compiled {
            variables,
            conditions: self.listed("matchConditions").iter().map(condition).collect(),
            validations: self.listed("validations").iter().map(|source| (condition(source), message(source))).collect(),
            annotations: self.listed("auditAnnotations").iter().map(annotation).collect(),
        }
    }

    pub fn judge<'e>(&'e self, evaluation: &mut Evaluation<'e>) -> Verdict {
        let mut verdict = Verdict::default();
        let outcome = conditions_hold(&self.compiled().conditions, evaluation).and_then(|applies| {
            if applies {
                self.validate(evaluation, &mut verdict).and_then(|()| self.annotate(evaluation, &mut verdict))
            } else {
                Ok(())
            }
        });
        match outcome {
            Ok(()) => verdict,
            Err(_) if !self.fails_closed() => Verdict::default(),
            Err(error) => Verdict { violations: vec![Violation::error(error)], ..Verdict::default() },
        }
    }

    fn validate<'e>(&'e self, evaluation: &mut Evaluation<'e>, verdict: &mut Verdict) -> Result<(), String> {
        evaluation.allow(limits::CEL_OBJECT_COST);
        for (index, ((expression, message), source)) in
            self.compiled().validations.iter().zip(self.listed("validations")).enumerate()
        {
            match evaluation.run(expression) {
                Ok(Val::Bool(true)) => {}
                Ok(_) => {
                    let message = explain(source, message.as_ref(), evaluation)?;
                    verdict.violations.push(Violation { index, message, reason: source["reason"].text().into() });
                }
                Err(Trouble::Error(error)) => verdict
                    .violations
                    .extend(self.fails_closed().then(|| Violation { index, ..Violation::error(error) })),
                Err(Trouble::Exhausted(why)) => return Err(why),
            }
        }
        Ok(())
    }

    fn annotate<'e>(&'e self, evaluation: &mut Evaluation<'e>, verdict: &mut Verdict) -> Result<(), String> {
        evaluation.allow(limits::CEL_OBJECT_COST);
        for (expression, source) in self.compiled().annotations.iter().zip(self.listed("auditAnnotations")) {
            match evaluation.run(expression) {
                Ok(Val::String(text)) if !text.trim().is_empty() => {
                    verdict.annotations.push((source["key"].text().into(), text.trim().into()))
                }
                Ok(_) => {}
                Err(Trouble::Error(error)) => verdict.annotation_errors.extend(self.fails_closed().then_some(error)),
                Err(Trouble::Exhausted(why)) => return Err(why),
            }
        }
        Ok(())
    }
}

async fn find_kind(wanted: &Value, write: &Attributes<'_>, parent: &dyn ParentResources) -> Result<Served, String> {
    let (api_version, kind) = (wanted["apiVersion"].text(), wanted["kind"].text());
    if let Some(own) = write.context.catalog.by_kind(api_version, kind) {
        return Ok(own);
    }
    let (group, version) = split_api_version(api_version);
    let in_parent = parent.discover().await.map_err(|status| status.message)?;
    let mirror =
        match in_parent.iter().find(|found| found.group == group && found.version == version && found.kind == kind) {
            Some(found) => parent.mirror(group, version, &found.plural).await.map_err(|status| status.message)?,
            None => None,
        };
    mirror.ok_or_else(|| format!("failed to find resource referenced by paramKind: '{group}/{version}, Kind={kind}'"))
}

/// The message of a validation that has failed.
fn explain<'e>(
    source: &Value,
    computed: Option<&'e Expression>,
    evaluation: &mut Evaluation<'e>,
) -> Result<String, String> {
    Ok(match (computed.map(|expression| evaluation.run(expression)), source["message"].text().trim()) {
        (Some(Ok(Val::String(text))), _) if api::schema::is_usable_message(text.trim()) => text.trim().into(),
        (Some(Err(Trouble::Exhausted(why))), _) => return Err(format!("failed messageExpression: {why}")),
        (_, "") => format!("failed expression: {}", source["expression"].text().trim()),
        (_, fixed) => fixed.into(),
    })
}
