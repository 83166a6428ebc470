//! A rule must compile, and its worst case must be affordable.

use serde_json::Value;

use super::Findings;
use super::keywords::Surroundings;
use crate::cel::{Program, Refusal, Strictness, Type};
use crate::field::Reason;
use crate::pattern::Allowance;
use crate::schema::rules::RuleSource;
use crate::schema::{Shape, VALIDATIONS, field_path};
use crate::{FieldErrors, Json, limits};

const REASONS: [&str; 4] = ["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"];

/// The estimated cost of a schema's expressions.
#[derive(Default)]
pub struct Costs {
    total: u64,
    /// The few that cost most, with their paths.
    largest: Vec<(u64, String)>,
}

impl Costs {
    fn add(&mut self, field: String, name: &str, cost: u64, findings: &mut Findings) {
        if cost > limits::CEL_RULE_ESTIMATE {
            findings
                .objections
                .forbidden(&field, excess(&format!("estimated {name} cost"), cost, limits::CEL_RULE_ESTIMATE));
        }
        self.total = self.total.saturating_add(cost);
        if cost >= limits::CEL_SCHEMA_ESTIMATE / 100 {
            self.largest.insert(self.largest.partition_point(|(other, _)| *other >= cost), (cost, field));
            self.largest.truncate(4);
        }
    }

    pub fn check_total(self, path: &str, findings: &mut Findings) {
        let total = self.total;
        if total <= limits::CEL_SCHEMA_ESTIMATE {
            return;
        }
        for (_, field) in &self.largest {
            let detail = "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema";
            findings.objections.forbidden(field, detail);
        }
        let name = format!("{VALIDATIONS} estimated rule cost total for entire OpenAPIv3 schema");
        findings.objections.forbidden(path, excess(&name, total, limits::CEL_SCHEMA_ESTIMATE));
    }
}

fn excess(name: &str, cost: u64, limit: u64) -> String {
    let factor = match cost as f64 / limit as f64 {
        factor if factor > 100.0 => "more than 100".into(),
        factor if factor < 1.5 => format!("{factor:.6}"),
        factor => format!("{factor:.1}"),
    };
    format!(
        "{name} exceeds budget by factor of {factor}x (try simplifying the rule, or adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared)"
    )
}

pub fn patterns_fit(schema: &Value, mut patterns: Allowance) -> bool {
    !super::any(schema, &mut |node| {
        let texts = node[VALIDATIONS].items().iter().flat_map(|entry| [&entry["rule"], &entry["messageExpression"]]);
        for text in texts.map(Json::text).filter(|text| text.contains("matches") || text.contains("find")) {
            let _ = Program::parse_within(text, &mut patterns);
        }
        patterns.check().is_err()
    })
}

/// Everything of a schema's rules but their expressions.
pub fn check_fields(path: &str, node: &Value, shape: Shape<'_>, findings: &mut Findings) {
    let Findings { errors, objections, .. } = findings;
    let has_lines = |text: &str| text.contains(['\n', '\r']);
    let is_blank = |text: &str| !text.is_empty() && text.trim().is_empty();
    for (index, entry) in node[VALIDATIONS].items().iter().enumerate() {
        let field = |key: &str| format!("{path}.{VALIDATIONS}[{index}].{key}");
        let [rule, message, field_path] = ["rule", "message", "fieldPath"].map(|key| entry[key].text());
        if rule.trim().is_empty() {
            errors.required(field("rule"), "rule is not specified");
        } else if is_blank(message) {
            objections.invalid(field("message"), message, "must be non-empty if specified");
        } else if has_lines(message.trim()) {
            objections.invalid(field("message"), message, "must not contain line breaks");
        } else if has_lines(rule.trim()) && message.is_empty() {
            objections.required(field("message"), "message must be specified if rule contains line breaks");
        }
        if is_blank(entry["messageExpression"].text()) {
            errors.required(field("messageExpression"), "messageExpression must be non-empty if specified");
        }
        if let Some(reason) = entry["reason"].as_str() {
            errors.one_of(field("reason"), reason, &REASONS);
        }
        if is_blank(field_path) {
            errors.invalid(field("fieldPath"), field_path, "must be non-empty if specified");
        }
        if has_lines(field_path) {
            objections.invalid(field("fieldPath"), field_path, "must not contain line breaks");
        }
        if field_path::resolve(field_path, shape, true).is_err() {
            objections.invalid(field("fieldPath"), field_path, "must be a valid path");
        }
    }
}

pub fn check_expressions(
    path: &str,
    node: &Value,
    shape: Shape<'_>,
    around: &Surroundings,
    costs: &mut Costs,
    findings: &mut Findings,
) {
    let entries = node[VALIDATIONS].items();
    if !entries.is_empty() && shape.node.smallest_json.is_none() {
        let detail = "internal error: failed to construct type information for x-kubernetes-validations rules: unable to convert structural schema to CEL declarations";
        findings.objections.add(Reason::Internal, format!("{path}.{VALIDATIONS}"), None, detail);
        if !findings.is_forgiving {
            return;
        }
    }
    let fitting = limits::BODY_BYTES as u64 / (shape.node.smallest_json.unwrap_or(1) + 1);
    for (index, entry) in entries.iter().enumerate() {
        let field = |key: &str| format!("{path}.{VALIDATIONS}[{index}].{key}");
        let source = RuleSource::read(entry);
        let rule = Expression { field: field("rule"), text: &source.rule, source: &source, shape, is_message: false };
        let cost = rule.check(findings);
        if let Some(cost) = cost {
            costs.add(field("rule"), "rule", cost.saturating_mul(around.most_values.unwrap_or(fitting)), findings);
        }
        let message = Expression {
            field: field("messageExpression"),
            text: &source.message_expression,
            is_message: true,
            ..rule
        };
        if !message.text.is_empty()
            && (cost.is_some() || findings.is_forgiving)
            && let Some(cost) = message.check(findings)
        {
            costs.add(message.field, "messageExpression", cost, findings);
        }
        let is_transition = (cost.is_some() || findings.is_forgiving)
            && findings.patterns.check().is_ok()
            && Program::parse(&source.rule).is_ok_and(|rule| rule.mentions("oldSelf"));
        check_old_self(&field, entry, is_transition, around, &mut findings.errors);
    }
}

fn check_old_self(
    field: &dyn Fn(&str) -> String,
    entry: &Value,
    is_transition: bool,
    around: &Surroundings,
    errors: &mut FieldErrors,
) {
    if let Some(list) = around.unkeyed_list.as_ref().filter(|_| is_transition) {
        let detail = format!("oldSelf cannot be used on the uncorrelatable portion of the schema within {list}");
        errors.invalid(field("rule"), entry["rule"].clone(), detail);
    }
    if let Some(flag) = entry["optionalOldSelf"].as_bool().filter(|_| !is_transition) {
        errors.invalid(field("optionalOldSelf"), flag, "may not be set if oldSelf is not used in rule");
    }
}

struct Expression<'a> {
    field: String,
    text: &'a str,
    source: &'a RuleSource,
    shape: Shape<'a>,
    is_message: bool,
}

impl Expression<'_> {
    /// Its estimated cost, if kube-apiserver would take it.
    fn check(&self, findings: &mut Findings) -> Option<u64> {
        let mut program = match Program::parse_within(self.text, &mut findings.patterns) {
            Ok(program) => program,
            Err(refusal) => {
                findings.errors.invalid(&self.field, self.text, self.explain(&refusal));
                return None;
            }
        };
        let (found, problem) = match self.compile(&mut program, Strictness::New) {
            Ok(cost) => return Some(cost),
            Err(problem) if self.compile(&mut program, Strictness::Lenient).is_err() => {
                (&mut findings.mistakes, problem)
            }
            Err(problem) => (&mut findings.objections, problem),
        };
        found.invalid(&self.field, self.text, problem);
        None
    }

    fn explain(&self, refusal: &Refusal) -> String {
        let text = refusal.to_string();
        if self.is_message { format!("messageExpression {}", text.trim_start_matches("program ")) } else { text }
    }

    fn compile(&self, program: &mut Program, strictness: Strictness) -> Result<u64, String> {
        let (wanted, name) =
            if self.is_message { (Type::STRING, "messageExpression") } else { (Type::BOOL, "cel expression") };
        let declarations = self.source.declarations(self.shape, strictness);
        match program.check(&declarations) {
            Ok(checked) if checked.gives(&wanted, strictness) => Ok(checked.cost),
            Ok(_) => Err(format!("{name} must evaluate to a {wanted}")),
            Err(refusal) => Err(self.explain(&refusal)),
        }
    }
}
