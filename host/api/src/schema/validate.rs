//! Checks values with `jsonschema`, and words its findings as kube-apiserver does.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{Keyword, ValidationError, Validator};
use serde_json::{Value, json};

use super::ratchet::Ratchet;
use super::{INT_OR_STRING, Schema, Trail, lists, rules};
use crate::cel::Budget;
use crate::field::{Reason, child};
use crate::object::{plain, type_name};
use crate::{FieldErrors, Json, formats, limits, pattern};

const COPIED: [&str; 15] = [
    "maximum",
    "minimum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "multipleOf",
    "maxLength",
    "minLength",
    "maxItems",
    "minItems",
    "maxProperties",
    "minProperties",
    "required",
    "enum",
    "type",
    "$ref",
];

/// OpenAPI's dialect as JSON Schema draft 4. Patterns and formats go to keywords of our own, which read them as Go does.
fn translate(source: &Value) -> Value {
    let mut schema = json!({});
    for key in COPIED {
        schema.set(key, source[key].clone());
    }
    for (flag, bound) in [("exclusiveMaximum", "maximum"), ("exclusiveMinimum", "minimum")] {
        if source[bound].is_null() {
            schema.unset(flag);
        }
    }
    let required: std::collections::BTreeSet<&str> = source["required"].texts().collect();
    schema.set_list("required", required.into_iter().map(Value::from).collect());
    schema.set("goPattern", source["pattern"].clone());
    schema.set("goFormat", source["format"].clone());
    if source[INT_OR_STRING].is_true() {
        schema.set("type", json!(["integer", "string"]));
    }
    for key in ["properties", "definitions"] {
        for (name, child) in source[key].entries() {
            schema.at(key).set(name, translate(child));
        }
    }
    for key in ["items", "additionalProperties", "not"].into_iter().filter(|key| source[key].is_object()) {
        schema.set(key, translate(&source[key]));
    }
    if source["additionalProperties"] == false {
        schema.set("additionalProperties", false);
    }
    for key in ["allOf", "anyOf", "oneOf"] {
        schema.set_list(key, source[key].items().iter().map(translate).collect());
    }
    match (source["nullable"].is_true(), schema.unset("type")) {
        (true, _) if source["$ref"].is_string() => return json!({ "anyOf": [{ "type": "null" }, schema] }),
        (true, Value::String(kind)) => schema.set("type", json!([kind, "null"])),
        (true, Value::Array(_)) => schema.set("type", json!(["integer", "string", "null"])),
        (_, kind) => schema.set("type", kind),
    }
    schema
}

/// A check on one value, and what to say when it fails.
struct Custom<F>(F, String);

impl<'i, F: Fn(&Value) -> bool + Send + Sync> Keyword<'i> for Custom<F> {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.0(instance) { Ok(()) } else { Err(ValidationError::custom(self.1.clone())) }
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        self.0(instance)
    }
}

pub(super) fn build(source: &Value) -> Result<Validator, String> {
    jsonschema::draft4::options()
        .with_keyword("goPattern", |_, source, _| {
            let regex = pattern::compile(source.text()).map_err(ValidationError::schema)?;
            let check = move |value: &Value| value.as_str().is_none_or(|text| regex.is_match(text));
            Ok(Box::new(Custom(check, source.text().into())))
        })
        .with_keyword("goFormat", |_, source, _| {
            let format = source.text().to_owned();
            let check = move |value: &Value| match value {
                Value::String(text) => formats::matches_format(&format, text),
                _ => true,
            };
            Ok(Box::new(Custom(check, source.text().into())))
        })
        .build(&translate(source))
        .map_err(|error| error.to_string())
}

impl Schema {
    /// Checks types and values. A value that has not changed since `old` passes even if it breaks the schema.
    pub fn validate(&self, object: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
        let validator = match self.validator().map(Result::as_ref).transpose() {
            Ok(validator) => validator,
            Err(problem) => return errors.invalid("", Value::Null, format!("the schema cannot be used: {problem}")),
        };
        if let Some(validator) = validator.filter(|validator| !validator.is_valid(object)) {
            let mut ratchet = Ratchet::default();
            let is_new = |error: &ValidationError<'_>| {
                old.is_none_or(|old| !ratchet.is_unchanged(self.root(), object, old, &steps(error)))
            };
            for error in validator.iter_errors(object).filter(is_new).take(limits::FIELD_ERRORS) {
                describe(&error, object, errors);
            }
        }
        let mut found = FieldErrors::default();
        lists::check(object, self.root(), &Trail::Root, &mut found);
        if let Some(old) = old.filter(|_| !found.is_empty()) {
            let mut before = FieldErrors::default();
            lists::check(old, self.root(), &Trail::Root, &mut before);
            found.0.retain(|error| error.reason != Reason::Duplicate || before.is_empty());
        }
        errors.0.append(&mut found.0);
    }

    /// Runs the CEL rules, unless `errors` shows that the object is not in the shape that they assume.
    pub fn validate_rules(&self, object: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
        self.check_rules(object, old, Budget::default(), errors);
    }

    /// As [`Self::validate_rules`], if that takes under a millisecond or so. If not, it returns false and adds no errors.
    pub fn validate_rules_briefly(&self, object: &Value, old: Option<&Value>, errors: &mut FieldErrors) -> bool {
        const STEPS: u64 = 10_000;
        let before = errors.0.len();
        let has_finished = self.check_rules(object, old, Budget::of(STEPS), errors);
        if !has_finished {
            errors.0.truncate(before);
        }
        has_finished
    }

    fn check_rules(&self, object: &Value, old: Option<&Value>, budget: Budget, errors: &mut FieldErrors) -> bool {
        if self.rules.iter().all(Option::is_none) {
            return true;
        }
        let blocking = [Reason::NotSupported, Reason::Required, Reason::TooLong, Reason::TooMany, Reason::TypeInvalid];
        if errors.0.iter().any(|error| blocking.contains(&error.reason)) {
            let detail = "some validation rules were not checked because the object was invalid; correct the existing errors to complete validation";
            errors.invalid("", Value::Null, detail);
            return true;
        }
        rules::check(&self.rules, object, old, self.root(), budget, errors)
    }
}

fn steps(error: &ValidationError<'_>) -> Vec<String> {
    error.instance_path().as_str().split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

fn field_path(error: &ValidationError<'_>, root: &Value) -> String {
    let mut path = String::new();
    let mut value = root;
    for step in steps(error) {
        (path, value) = match (value, step.parse::<usize>()) {
            (Value::Array(_), Ok(index)) => (format!("{path}[{index}]"), &value[index]),
            _ => (child(&path, &step), &value[&step]),
        };
    }
    path
}

fn describe(error: &ValidationError<'_>, root: &Value, errors: &mut FieldErrors) {
    let path = field_path(error, root);
    let value: &Value = error.instance();
    let size = value.items().len() + value.entries().len();
    let should = match error.kind() {
        Kind::Required { property } => return errors.required(child(&path, property.text()), ""),
        Kind::Enum { options } => {
            let options: Vec<String> = options.items().iter().map(plain).collect();
            return errors.unsupported(&path, value.clone(), &options.iter().map(String::as_str).collect::<Vec<_>>());
        }
        Kind::Type { kind } => return wrong_type(&path, &type_names(kind), type_name(value), errors),
        Kind::Custom { keyword, message } if keyword == "goFormat" => {
            return wrong_type(&path, message, value.text(), errors);
        }
        Kind::MaxLength { limit } => return errors.too_long(&path, limit),
        Kind::MaxItems { limit } | Kind::MaxProperties { limit } => {
            let detail = format!("must have at most {limit} item{}", if *limit == 1 { "" } else { "s" });
            return errors.add(Reason::TooMany, &path, Some(size.into()), detail);
        }
        Kind::MinItems { limit } => {
            return errors.invalid(&path, size, format!("{path} in body should have at least {limit} items"));
        }
        Kind::MinProperties { limit } => {
            return errors.invalid(&path, size, format!("{path} in body should have at least {limit} properties"));
        }
        Kind::AnyOf { context } => {
            return no_branch(&path, "must validate at least one schema (anyOf)", context, root, errors);
        }
        Kind::OneOfNotValid { context } => {
            return no_branch(
                &path,
                "must validate one and only one schema (oneOf). Found none valid",
                context,
                root,
                errors,
            );
        }
        Kind::OneOfMultipleValid { context } => {
            let valid = context.iter().filter(|branch| branch.is_empty()).count();
            let rule = format!("must validate one and only one schema (oneOf). Found {valid} valid alternatives");
            return no_branch(&path, &rule, &[], root, errors);
        }
        Kind::Not { .. } => return no_branch(&path, "must not validate the schema (not)", &[], root, errors),
        Kind::Custom { message, .. } => format!("match '{message}'"),
        Kind::MinLength { limit } => format!("be at least {limit} chars long"),
        Kind::Maximum { limit } => format!("be less than or equal to {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("be less than {limit}"),
        Kind::Minimum { limit } => format!("be greater than or equal to {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("be greater than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("be a multiple of {multiple_of}"),
        _ => return errors.invalid(&path, value.clone(), error.masked()),
    };
    errors.invalid(&path, value.clone(), format!("{path} in body should {should}"));
}

fn type_names(kind: &jsonschema::error::TypeKind) -> String {
    match kind {
        jsonschema::error::TypeKind::Single(kind) => kind.to_string(),
        jsonschema::error::TypeKind::Multiple(kinds) => {
            kinds.iter().map(|kind| kind.to_string()).filter(|name| name != "null").collect::<Vec<_>>().join(",")
        }
    }
}

fn wrong_type(path: &str, wanted: &str, found: &str, errors: &mut FieldErrors) {
    let shown = crate::shorten(found, 512);
    errors.add(
        Reason::TypeInvalid,
        path,
        Some(found.into()),
        format!("{path} in body must be of type {wanted}: {shown:?}"),
    );
}

/// Reports a failed combination, and why its nearest branch failed.
fn no_branch(path: &str, rule: &str, branches: &[Vec<ValidationError<'_>>], root: &Value, errors: &mut FieldErrors) {
    errors.invalid("", "", format!("{path:?} {rule}"));
    for error in branches.iter().min_by_key(|branch| branch.len()).into_iter().flatten().take(limits::FIELD_ERRORS) {
        describe(error, root, errors);
    }
}
