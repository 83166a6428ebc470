//! Whether a policy or a binding is well formed.

use std::collections::HashSet;

use crate::builtins::webhooks::validate_rule;
use admission::expressions::{Compiler, Purpose};
use api::object::split_api_version;
use api::selector::LabelSelector;
use api::{FieldErrors, Json, Result, names};
use model::Attributes;
use serde_json::Value;

use crate::builtins::expressions::{Accepted, validate_conditions};

const MOST_ANNOTATIONS: usize = 20;
const ANNOTATION_EXPRESSION_BYTES: usize = 5 << 10;

/// Each item of one of the spec's lists, with its path.
fn listed<'a>(spec: &'a Value, key: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
    spec[key].items().iter().enumerate().map(move |(index, item)| (format!("spec.{key}[{index}]"), item))
}

pub fn policy(write: &Attributes<'_>, policy: &Value, errors: &mut FieldErrors) -> Result<()> {
    let spec = &policy["spec"];
    if write.old.is_some_and(|old| old["spec"] == *spec) {
        return Ok(());
    }
    errors.one_of("spec.failurePolicy", spec["failurePolicy"].text(), &["Fail", "Ignore"]);
    spec.get("paramKind").inspect(|kind| param_kind(kind, errors));
    match spec.get("matchConstraints") {
        None => errors.required("spec.matchConstraints", ""),
        Some(constraints) => {
            matching("spec.matchConstraints", constraints, errors);
            if constraints["resourceRules"].is_null() {
                errors.required("spec.matchConstraints.resourceRules", "");
            }
        }
    }
    let variables = spec["variables"].items().len();
    if variables > api::limits::POLICY_VARIABLES {
        errors.too_many("spec.variables", variables, api::limits::POLICY_VARIABLES);
        return Ok(());
    }
    let compiler = Compiler::new(!spec["paramKind"].is_null());
    let accepted = Accepted::of(write.old);
    fairness::blocking(|| {
        validate_conditions("spec.matchConditions", &spec["matchConditions"], &compiler, &accepted, errors);
        let compiler = if spec["variables"].is_null() { compiler } else { compiler.with_variables() };
        let mut expressions = Expressions { compiler, accepted, errors };
        listed(spec, "variables").for_each(|(path, variable)| expressions.variable(&path, variable));
        listed(spec, "validations").for_each(|(path, validation)| expressions.validation(&path, validation));
        expressions.annotations(policy);
    });
    if spec["validations"].is_null() && spec["auditAnnotations"].is_null() {
        for field in ["spec.validations", "spec.auditAnnotations"] {
            errors.required(field, "validations or auditAnnotations must contain at least one item");
        }
    }
    Ok(())
}

struct Expressions<'a> {
    compiler: Compiler,
    accepted: Accepted<'a>,
    errors: &'a mut FieldErrors,
}

impl Expressions<'_> {
    fn check(&mut self, path: &str, owner: &Value, key: &str, purpose: Purpose) {
        let (field, source) = (format!("{path}.{key}"), owner[key].text());
        if source.trim().is_empty() {
            self.errors.required(field, format!("{key} is not specified"));
        } else if let Err(problem) = self.compiler.check(source, purpose, self.accepted.strictness(source)) {
            self.errors.invalid(field, source, problem);
        }
    }

    fn variable(&mut self, path: &str, variable: &Value) {
        let (name, source) = (variable["name"].text(), variable["expression"].text());
        if name.trim().is_empty() {
            self.errors.required(format!("{path}.name"), "name is not specified");
        } else if !api::cel::is_identifier(name) {
            self.errors.invalid(format!("{path}.name"), name, "name is not a valid CEL identifier");
        }
        self.check(path, variable, "expression", Purpose::Variable);
        self.compiler.declare(name, source);
    }

    fn validation(&mut self, path: &str, validation: &Value) {
        self.check(path, validation, "expression", Purpose::Condition);
        match validation["messageExpression"].as_str() {
            Some(blank) if blank.trim().is_empty() => {
                self.errors.invalid(format!("{path}.messageExpression"), blank, "must be non-empty if specified")
            }
            Some(_) => self.check(path, validation, "messageExpression", Purpose::Message),
            None => {}
        }
        let field = format!("{path}.message");
        match validation["message"].as_str() {
            Some(blank) if blank.trim().is_empty() => {
                self.errors.invalid(field, blank, "message must be non-empty if specified")
            }
            Some(long) if long.trim().contains(['\n', '\r']) => {
                self.errors.invalid(field, long, "message must not contain line breaks")
            }
            _ => {}
        }
        if let Some(reason) = validation["reason"].as_str() {
            self.errors.one_of(format!("{path}.reason"), reason, &["Forbidden", "Invalid", "RequestEntityTooLarge"]);
        }
    }

    fn annotations(&mut self, policy: &Value) {
        let spec = &policy["spec"];
        if spec["auditAnnotations"].items().len() > MOST_ANNOTATIONS {
            let detail = format!("must not have more than {MOST_ANNOTATIONS} auditAnnotations");
            self.errors.invalid("spec.auditAnnotations", spec["auditAnnotations"].clone(), detail);
        }
        let mut seen = HashSet::new();
        for (path, annotation) in listed(spec, "auditAnnotations") {
            let (field, key) = (format!("{path}.key"), annotation["key"].text());
            self.errors.check(&field, &format!("{}/{key}", policy.name()), names::qualified_name);
            if annotation["valueExpression"].text().trim().len() > ANNOTATION_EXPRESSION_BYTES {
                let detail = format!("must not exceed {ANNOTATION_EXPRESSION_BYTES} bytes in length");
                self.errors.required(format!("{path}.valueExpression"), detail);
            } else {
                self.check(&path, annotation, "valueExpression", Purpose::Annotation);
            }
            if !seen.insert(key) {
                self.errors.duplicate(field, key);
            }
        }
    }
}

fn param_kind(kind: &Value, errors: &mut FieldErrors) {
    let field = "spec.paramKind.apiVersion";
    match split_api_version(kind["apiVersion"].text()) {
        _ if kind["apiVersion"].is_null() => errors.required(field, ""),
        (_, "") => errors.invalid(field, kind["apiVersion"].clone(), "version must be specified"),
        (group, version) => {
            if !group.is_empty() {
                errors.check(field, group, names::dns_subdomain);
            }
            errors.check(field, version, names::dns_1035_label);
        }
    }
    errors.check_required("spec.paramKind.kind", kind["kind"].text(), names::kind);
}

fn matching(path: &str, matching: &Value, errors: &mut FieldErrors) {
    errors.one_of(format!("{path}.matchPolicy"), matching["matchPolicy"].text(), &["Equivalent", "Exact"]);
    for key in ["namespaceSelector", "objectSelector"] {
        LabelSelector::validate_object(&format!("{path}.{key}"), &matching[key], errors);
    }
    for key in ["resourceRules", "excludeResourceRules"] {
        for (index, rule) in matching[key].items().iter().enumerate() {
            let path = format!("{path}.{key}[{index}]");
            let mut seen = HashSet::new();
            for (index, name) in rule["resourceNames"].texts().enumerate() {
                let field = format!("{path}.resourceNames[{index}]");
                errors.check(&field, name, names::path_segment);
                if !seen.insert(name) {
                    errors.duplicate(field, name);
                }
            }
            validate_rule(&path, rule, errors);
        }
    }
}

pub fn binding(_: &Attributes<'_>, binding: &Value, errors: &mut FieldErrors) -> Result<()> {
    let spec = &binding["spec"];
    errors.check_required("spec.policyName", spec["policyName"].text(), names::dns_subdomain);
    spec.get("paramRef").inspect(|reference| param_ref(reference, errors));
    spec.get("matchResources").inspect(|resources| matching("spec.matchResources", resources, errors));
    let actions = &spec["validationActions"];
    let mut seen = HashSet::new();
    for (path, action) in listed(spec, "validationActions") {
        errors.one_of(&path, action.text(), &["Audit", "Deny", "Warn"]);
        if !seen.insert(action.text()) {
            errors.duplicate(path, action.text());
        }
    }
    if actions.has_text("Deny") && actions.has_text("Warn") {
        errors.invalid(
            "spec.validationActions",
            actions.clone(),
            "must not contain both Deny and Warn, since a refusal already says why",
        );
    } else if seen.is_empty() {
        errors.required("spec.validationActions", "at least one validation action is required");
    }
    Ok(())
}

fn param_ref(reference: &Value, errors: &mut FieldErrors) {
    match (reference["name"].as_str(), reference.get("selector")) {
        (Some(name), None) => errors.check("spec.paramRef.name", name, names::path_segment),
        (None, Some(selector)) => LabelSelector::validate_object("spec.paramRef.selector", selector, errors),
        (None, None) => errors.required("spec.paramRef", "one of name or selector must be specified"),
        (Some(_), Some(_)) => ["spec.paramRef.name", "spec.paramRef.selector"]
            .iter()
            .for_each(|field| errors.forbidden(field, "name and selector are mutually exclusive")),
    }
    let field = "spec.paramRef.parameterNotFoundAction";
    match reference["parameterNotFoundAction"].text() {
        "" => errors.required(field, ""),
        action => errors.one_of(field, action, &["Deny", "Allow"]),
    }
}
