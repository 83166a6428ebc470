//! Runs expressions on a write. Evaluation never waits: when an expression asks the authorizer, it is given up, and
//! run again with the answer. A check costs 350,000, so that happens at most a few dozen times.

use std::time::Duration;

use api::cel::{AccessCheck, Activation, Budget, Decision, Failure, Limit, Val};
use api::request::{Action, User};
use api::schema::Shape;
use api::{Json, Result, Status, limits};
use model::{Attributes, Authorizer};
use serde_json::Value;

use super::Expression;

const ON_THE_EXECUTOR: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub request: &'a Value,
    pub object: &'a Value,
    pub old: &'a Value,
    pub params: &'a Value,
    pub namespace: &'a Value,
    pub variables: &'a [(String, Expression)],
}

pub enum Trouble {
    /// This expression has failed.
    Error(String),
    /// No more can be run.
    Exhausted(String),
}

pub struct Evaluation<'a> {
    activation: Activation<'a>,
    budget: Budget,
    undecided: Option<Box<AccessCheck>>,
}

impl<'a> Inputs<'a> {
    pub fn new(request: &'a Value, object: &'a Value, old: &'a Value) -> Self {
        Self { request, object, old, params: &Value::Null, namespace: &Value::Null, variables: &[] }
    }

    /// What `judge` makes of `subject`, once all that it asks the authorizer has been answered.
    /// `spent` is the CPU time that `subject` has had for this write.
    pub async fn evaluate<S: Sync + ?Sized, T: Send>(
        self,
        write: &Attributes<'_>,
        authorizer: &dyn Authorizer,
        subject: &S,
        spent: &mut Duration,
        judge: for<'e> fn(&'e S, &mut Evaluation<'e>) -> T,
    ) -> Result<T> {
        let mut decisions = Vec::new();
        let mut is_long = false;
        loop {
            let attempt = |budget| {
                let began = limits::thread_cpu_time();
                let mut evaluation = Evaluation { activation: self.activation(&decisions), budget, undecided: None };
                let outcome = judge(subject, &mut evaluation);
                let took = limits::thread_cpu_time().saturating_sub(began);
                (outcome, evaluation.undecided, evaluation.budget.was_too_brief(), took)
            };
            let (outcome, question, was_too_brief, took) = if is_long || *spent > ON_THE_EXECUTOR {
                let budget = Budget::after(*spent);
                let offloaded = fairness::offload(write.context.tenant, || attempt(budget)).await;
                offloaded
                    .map_err(|error| Status::try_later(format!("no thread is free to run expressions: {error}")))?
            } else {
                attempt(Budget::brief())
            };
            *spent += took;
            if question.is_none() && !was_too_brief {
                return Ok(outcome);
            }
            write.context.release_held();
            match question {
                Some(check) => {
                    let decision = decide(authorizer, &write.context.user, &check).await;
                    decisions.push((*check, decision));
                }
                None => is_long = true,
            }
        }
    }

    fn activation<'e>(self, decisions: &'e [(AccessCheck, Decision)]) -> Activation<'e>
    where
        'a: 'e,
    {
        let text = |value: &Value| value.text().to_owned();
        let request_resource = AccessCheck {
            group: text(&self.request["requestResource"]["group"]),
            resource: text(&self.request["requestResource"]["resource"]),
            subresource: text(&self.request["requestSubResource"]),
            namespace: text(&self.request["namespace"]),
            name: text(&self.request["name"]),
            ..AccessCheck::default()
        };
        let data = [
            ("object", self.object),
            ("oldObject", self.old),
            ("request", self.request),
            ("params", self.params),
            ("namespaceObject", self.namespace),
        ];
        let mut scope = Vec::from(data.map(|(name, value)| (name, Val::from_json(value, Shape::unknown()))));
        scope.extend([
            ("authorizer", Val::authorizer()),
            ("authorizer.requestResource", Val::resource_check(request_resource)),
        ]);
        let variables = self
            .variables
            .iter()
            .map(|(name, expression)| (name.as_str(), expression.0.as_ref().map_err(String::as_str)));
        Activation::new(scope).with_decisions(decisions).with_variables(variables)
    }
}

async fn decide(authorizer: &dyn Authorizer, requester: &User, check: &AccessCheck) -> Decision {
    let account = check.service_account.as_ref().map(|(namespace, name)| User::service_account(namespace, name));
    let action = Action {
        path: check.path.clone(),
        subresource: check.subresource.as_str().into(),
        ..Action::on(check.verb.as_str().into(), &check.group, &check.resource, &check.namespace, &check.name)
    };
    match authorizer.authorize(account.as_ref().unwrap_or(requester), &action).await {
        Ok(decision) => Decision { is_allowed: decision.is_allowed, reason: decision.reason.to_string(), error: None },
        Err(status) => Decision { error: Some(status.message), ..Decision::default() },
    }
}

impl<'a> Evaluation<'a> {
    /// Allows the expressions that follow this much cost between them.
    pub fn allow(&mut self, cost: u64) {
        self.budget.renew(cost);
    }

    pub fn run(&mut self, expression: &'a Expression) -> Result<Val<'a>, Trouble> {
        let program =
            expression.0.as_ref().map_err(|problem| Trouble::Error(format!("compilation error: {problem}")))?;
        self.activation.evaluate(program, &mut self.budget).map_err(|failure| match failure {
            Failure::Undecided(check) => {
                self.undecided.get_or_insert(check);
                Trouble::Exhausted(String::new())
            }
            Failure::OverBudget(Limit::TotalCost | Limit::Brevity) => Trouble::Exhausted(
                "validation failed due to running out of cost budget, no further validation rules will be run".into(),
            ),
            Failure::OverBudget(limit @ Limit::CpuTime) => Trouble::Exhausted(limit.to_string()),
            other => Trouble::Error(format!("expression '{}' resulted in error: {other}", program.source())),
        })
    }
}

/// One that is false wins over one that fails.
pub fn conditions_hold<'e>(conditions: &'e [Expression], evaluation: &mut Evaluation<'e>) -> Result<bool, String> {
    evaluation.allow(limits::CEL_CONDITIONS_COST);
    let mut errors = Vec::new();
    for condition in conditions {
        match evaluation.run(condition) {
            Ok(Val::Bool(true)) => {}
            Ok(Val::Bool(false)) => return Ok(false),
            Ok(other) => errors.push(format!("a match condition gave a {}, not a bool", other.type_name())),
            Err(Trouble::Error(error)) => errors.push(error),
            Err(Trouble::Exhausted(why)) => return Err(why),
        }
    }
    if errors.is_empty() { Ok(true) } else { Err(api::field::aggregate(errors)) }
}
