//! `x-kubernetes-validations`: CEL rules on the values of an object.

use std::cell::OnceCell;

use serde_json::Value;

use super::ratchet::Old;
use super::{Dialect, Shape, Trail, field_path};
use crate::cel::{
    Activation, Budget, Declarations, Failure, Limit, NO_OVERLOAD, Program, Refusal, Strictness, Type, Val,
};
use crate::field::{self, Reason};
use crate::{FieldErrors, Json, limits};

/// One entry, as it was written.
#[derive(Debug, Clone)]
pub(super) struct RuleSource {
    pub rule: String,
    message: String,
    pub message_expression: String,
    reason: Reason,
    field_path: String,
    has_optional_old: bool,
}

impl RuleSource {
    pub fn read(source: &Value) -> Self {
        Self {
            rule: source["rule"].text().into(),
            message: source["message"].text().trim().into(),
            message_expression: source["messageExpression"].text().into(),
            reason: Reason::from_name(source["reason"].text()),
            field_path: source["fieldPath"].text().into(),
            has_optional_old: source["optionalOldSelf"].is_true(),
        }
    }

    pub fn declarations<'a>(&self, shape: Shape<'a>, strictness: Strictness) -> Declarations<'a> {
        let own = Type::of(shape, "selfType");
        let old = if self.has_optional_old { Type::optional(own.clone()) } else { own.clone() };
        Declarations { variables: vec![("self", own), ("oldSelf", old)], strictness, sizes: Some(shape) }
    }

    fn name(&self) -> &str {
        if self.message.is_empty() { self.rule.trim() } else { &self.message }
    }
}

#[derive(Debug)]
pub(super) struct Rule {
    source: RuleSource,
    program: Result<Program, Refusal>,
    message_program: Option<Program>,
    is_transition: bool,
    /// Whether kube-apiserver would refuse it in a new CRD.
    is_objectionable: bool,
    /// Where a failure is reported, from the rule's own place.
    field: String,
}

impl Rule {
    /// An expression that fails the checks still runs as far as it can. It was accepted once, with a warning or without.
    pub fn compile(source: &RuleSource, shape: Shape<'_>) -> Self {
        let mut is_objectionable = false;
        let mut compile = |text: &str| {
            let mut program = Program::parse(text)?;
            let mut check = |strictness| program.check(&source.declarations(shape, strictness)).map(|found| found.cost);
            if !check(Strictness::New).is_ok_and(|cost| cost <= limits::CEL_RULE_ESTIMATE) {
                is_objectionable = true;
                let _ = check(Strictness::Stored).or_else(|_| check(Strictness::Lenient));
            }
            Ok(program)
        };
        let program = compile(&source.rule);
        let message_program = compile(&source.message_expression).ok();
        Self {
            is_transition: program.as_ref().is_ok_and(|program| program.mentions("oldSelf")),
            program,
            message_program,
            is_objectionable,
            field: field_path::resolve(&source.field_path, shape, true).map(|(field, _)| field).unwrap_or_default(),
            source: source.clone(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub errors: FieldErrors,
    /// Rules that fail on values which the update left alone.
    pub warnings: FieldErrors,
}

pub(super) struct Checker<'r> {
    pub rules: &'r [Option<Rule>],
    pub dialect: Dialect,
    pub budget: &'r mut Budget,
    pub verdict: Verdict,
}

/// The nearest value around this one that the old object has too.
pub(super) struct Counterpart<'a> {
    old: Old<'a>,
    new: &'a Value,
    is_unchanged: OnceCell<bool>,
}

/// A value that rules are run on.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub value: &'a Value,
    pub shape: Shape<'a>,
    pub old: Option<Old<'a>>,
    pub trail: &'a Trail<'a>,
}

/// The budget has run out, and no more rules will be run.
pub(super) struct Stopped;

impl<'a> Counterpart<'a> {
    pub fn of(subject: Subject<'a>) -> Option<Self> {
        subject.old.map(|old| Self { old, new: subject.value, is_unchanged: OnceCell::new() })
    }
}

impl Checker<'_> {
    /// Failures are excused where `around` is unchanged.
    pub fn visit(&mut self, subject: Subject<'_>, around: Option<&Counterpart<'_>>) -> Result<(), Stopped> {
        let Subject { value, shape, old, trail } = subject;
        for rule in shape.node.rules.iter().flat_map(|index| &self.rules[*index]).filter(|_| !value.is_null()) {
            self.run(rule, subject, around)?;
        }
        let mut descend = |value, shape: Shape<'_>, old, trail: &Trail<'_>, may_be_excused: bool| {
            let part = Subject { value, shape, old, trail };
            let own = around.and(Counterpart::of(part));
            self.visit(part, own.as_ref().or(around).filter(|_| may_be_excused))
        };
        for (key, child) in value.entries() {
            if let Some(declared) = shape.own_child(key).filter(|declared| declared.node.has_rules_within) {
                let is_type = matches!(trail, Trail::Root) && ["apiVersion", "kind"].contains(&key.as_str());
                let old = old.and_then(|old| old.child(key));
                descend(child, declared, old, &trail.enter(shape, key), !is_type)?;
            }
        }
        if value.is_array() && shape.items().node.has_rules_within {
            let old_items = old.map(Old::items);
            for (index, item) in value.items().iter().enumerate() {
                let old = old_items.as_ref().and_then(|old_items| old_items.find(item));
                descend(item, shape.items(), old, &Trail::Index(trail, index), true)?;
            }
        }
        Ok(())
    }

    fn run(&mut self, rule: &Rule, subject: Subject<'_>, around: Option<&Counterpart<'_>>) -> Result<(), Stopped> {
        let Subject { value, shape, old, trail } = subject;
        let old = old.filter(|old| !old.value.is_null()).map(|old| Val::from_json(old.value, shape));
        if rule.is_transition && old.is_none() && !rule.source.has_optional_old {
            return Ok(());
        }
        let mut scope = vec![("self", Val::from_json(value, shape))];
        scope.extend(
            if rule.source.has_optional_old { Some(Val::optional(old)) } else { old }.map(|old| ("oldSelf", old)),
        );
        let mut activation = Activation::new(scope);
        self.budget.is_lenient = rule.is_objectionable || self.dialect == Dialect::Plugin;
        let name = rule.source.name();
        let failure = match rule.program.as_ref().map(|program| activation.evaluate(program, self.budget)) {
            Ok(Ok(Val::Bool(true))) => return Ok(()),
            Ok(Ok(_)) => {
                let is_unchanged = |around: &Counterpart<'_>| {
                    *around.is_unchanged.get_or_init(|| around.old.is_same_as(around.new, self.dialect))
                };
                let is_excused = !rule.is_transition && around.is_some_and(is_unchanged);
                return self.report(rule, activation, subject, is_excused);
            }
            Ok(Err(failure)) => failure,
            Err(refusal) => Failure::Error(refusal.to_string()),
        };
        let detail = match &failure {
            Failure::Error(error) if error.starts_with(NO_OVERLOAD) => format!(
                "'{error}': call arguments did not match a supported operator, function or macro signature for rule: {name}"
            ),
            Failure::OverBudget(Limit::TotalCost) => {
                "validation failed due to running out of cost budget, no further validation rules will be run".into()
            }
            Failure::OverBudget(limit) => {
                format!(
                    "'{limit}': no further validation rules will be run due to call cost exceeds limit for rule: {name}"
                )
            }
            other => format!("{other} evaluating rule: {name}"),
        };
        self.verdict.errors.invalid(trail, shape.kind(), detail);
        if let Failure::OverBudget(_) = failure { Err(Stopped) } else { Ok(()) }
    }

    fn report<'a>(
        &mut self,
        rule: &'a Rule,
        mut activation: Activation<'a>,
        subject: Subject<'_>,
        is_excused: bool,
    ) -> Result<(), Stopped> {
        let found = if is_excused { &mut self.verdict.warnings } else { &mut self.verdict.errors };
        let own = subject.trail.to_string();
        let field = if rule.field.is_empty() { own } else { field::child(&own, &rule.field) };
        let kind = subject.shape.kind();
        let message = match rule.message_program.as_ref().map(|program| activation.evaluate(program, self.budget)) {
            Some(Ok(Val::String(text))) if is_usable_message(&text) => text.trim().into(),
            Some(Err(Failure::OverBudget(_))) => {
                let detail = "messageExpression evaluation failed due to running out of cost budget, no further validation rules will be run";
                found.invalid(field, kind, detail);
                return Err(Stopped);
            }
            _ if rule.source.message.is_empty() => format!("failed rule: {}", rule.source.name()),
            _ => rule.source.message.clone(),
        };
        match rule.source.reason {
            reason @ (Reason::Required | Reason::Forbidden) => found.add(reason, field, None, message),
            Reason::Duplicate => found.duplicate(field, kind),
            _ => found.invalid(field, kind, message),
        }
        Ok(())
    }
}

/// Whether what a `messageExpression` gave can be shown.
pub fn is_usable_message(text: &str) -> bool {
    (1..=limits::CEL_MESSAGE_BYTES).contains(&text.trim().len()) && !text.trim().contains('\n')
}
