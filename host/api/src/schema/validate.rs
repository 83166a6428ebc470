//! Checks values against a schema's types and constraints, and words the findings as kube-apiserver does.

use std::collections::HashSet;

use serde_json::{Number, Value};

use super::ratchet::Old;
use super::{Dialect, Shape, Trail};
use crate::field::Reason;
use crate::go::number::{LARGEST_EXACT, general, is_exactly_whole};
use crate::go::quote;
use crate::object::type_name;
use crate::shape::{Bound, Choices, Constraints, Counts};
use crate::{FieldErrors, Json, names};

/// A value that has not changed since `old` passes even if it breaks the schema.
pub(super) fn check(value: &Value, shape: Shape<'_>, old: Option<Old<'_>>, dialect: Dialect) -> FieldErrors {
    Validator { dialect, is_default: false, errors: FieldErrors::default() }.run(value, shape, old)
}

pub(super) fn check_default(value: &Value, shape: Shape<'_>, dialect: Dialect) -> FieldErrors {
    Validator { dialect, is_default: true, errors: FieldErrors::default() }.run(value, shape, None)
}

struct Validator {
    dialect: Dialect,
    /// kube-apiserver heeds more formats in a default than in an object, and ignores int-or-string there.
    is_default: bool,
    errors: FieldErrors,
}

/// How many checks were made. Of the branches that fail, the one that got furthest is reported.
type Progress = usize;

impl Validator {
    fn run(mut self, value: &Value, shape: Shape<'_>, old: Option<Old<'_>>) -> FieldErrors {
        self.visit(value, shape, old, &Trail::Root);
        let mut seen = HashSet::new();
        self.errors.0.retain(|error| seen.insert(error.to_string()));
        self.errors
    }

    fn visit(&mut self, value: &Value, shape: Shape<'_>, old: Option<Old<'_>>, path: &Trail<'_>) -> Progress {
        let before = self.errors.0.len();
        let progress = self.value(value, shape, old, path);
        if self.errors.0.len() > before && old.is_some_and(|old| old.is_same_as(value, self.dialect)) {
            self.errors.0.truncate(before);
        }
        progress
    }

    fn value(&mut self, value: &Value, shape: Shape<'_>, old: Option<Old<'_>>, path: &Trail<'_>) -> Progress {
        let constraints = shape.constraints();
        let typed = self.kind(value, shape, path);
        if value.is_null() && shape.node.nullable && self.dialect == Dialect::Plugin {
            return typed;
        }
        let branches = if value.is_null() { 0 } else { 4 + self.branches(value, shape, path) };
        let own = match value {
            Value::Null | Value::Bool(_) => 0,
            Value::String(text) => self.string(text, shape, path),
            Value::Number(number) => self.number(number, constraints, path),
            Value::Array(items) => self.list(items, shape, old, path),
            Value::Object(_) => self.object(value, shape, old, path),
        };
        if !constraints.choices.all.is_empty() && !self.is_choice(&constraints.choices, value) {
            self.errors.add(Reason::NotSupported, path, Some(value.clone()), constraints.choices.description());
        }
        typed + branches + own
    }

    /// kube-apiserver compares a whole choice with the whole part of a number.
    fn is_choice(&self, choices: &Choices, value: &Value) -> bool {
        let is_same_number = |number: f64| {
            let is_whole = value.is_f64() && (self.dialect == Dialect::Crd || number.fract() == 0.0);
            choices.has(&number.into()) || (is_whole && choices.has(&(number as i64).into()))
        };
        (!value.is_null() || self.dialect == Dialect::Plugin)
            && (choices.has(value) || value.as_f64().is_some_and(is_same_number))
    }

    fn should(&mut self, path: &Trail<'_>, value: impl Into<Value>, rule: std::fmt::Arguments<'_>) {
        self.errors.invalid(path, value, format_args!("{path} in body should {rule}"));
    }

    fn wrong_type(&mut self, path: &Trail<'_>, wanted: &str, found: &str) {
        let detail = format!("{path} in body must be of type {wanted}: {}", quote(crate::shorten(found, 512)));
        self.errors.add(Reason::TypeInvalid, path, Some(found.into()), detail);
    }

    fn kind(&mut self, value: &Value, shape: Shape<'_>, path: &Trail<'_>) -> Progress {
        let is_crd_default = self.is_default && self.dialect == Dialect::Crd;
        let wanted = if shape.node.is_int_or_string && !is_crd_default { "integer,string" } else { shape.kind() };
        let has_format = shape.constraints().format.is_some() || (is_crd_default && !shape.format().is_empty());
        let found = type_name(value);
        let fits = match (found, wanted) {
            ("null", _) => wanted.is_empty() || shape.node.nullable,
            ("integer", "number") | ("integer" | "string", "integer,string") => true,
            ("number", "integer" | "integer,string") => value.as_f64().is_some_and(is_exactly_whole),
            // With a format, kube-apiserver looks no further at a list or a string.
            ("array" | "string", "" | "string" | "boolean" | "array" | "object")
                if has_format && self.dialect == Dialect::Crd =>
            {
                true
            }
            (_, "") => !has_format || self.dialect == Dialect::Plugin,
            _ => found == wanted,
        };
        match found {
            _ if fits => {}
            "integer" if has_format => self.wrong_type(path, shape.format(), "int64"),
            "number" if has_format => self.wrong_type(path, shape.format(), "float64"),
            "boolean" | "object" if has_format => self.wrong_type(path, shape.format(), ""),
            _ => self.wrong_type(path, wanted, found),
        }
        match value {
            Value::Null => fits.into(),
            _ if wanted.is_empty() && !has_format => 0,
            _ => 1 + Progress::from(fits),
        }
    }

    fn string(&mut self, text: &str, shape: Shape<'_>, path: &Trail<'_>) -> Progress {
        let Constraints { length: Counts { least, most }, pattern, format, .. } = shape.constraints();
        let length = if least.or(*most).is_some() { text.chars().count() as i64 } else { 0 };
        if let Some(most) = most.filter(|most| length > *most) {
            self.errors.too_long(path, most);
        } else if let Some(least) = least.filter(|least| length < *least) {
            self.should(path, text, format_args!("be at least {least} chars long"));
        } else if let Some(pattern) =
            pattern.as_ref().filter(|p| !p.compiled().as_ref().is_ok_and(|p| p.is_match(text)))
        {
            self.should(path, text, format_args!("match '{}'", pattern.source));
        }
        let checks_names = self.dialect == Dialect::Plugin || self.is_default;
        let is_well_formed = match (format, shape.format()) {
            (Some(check), _) => check(text),
            // kube-apiserver 1.34 knows these two, but does not yet enforce them.
            (None, "k8s-short-name") if checks_names => names::dns_label(text).is_empty(),
            (None, "k8s-long-name") if checks_names => names::dns_subdomain(text).is_empty(),
            _ => true,
        };
        if !is_well_formed {
            self.wrong_type(path, shape.format(), text);
        }
        1 + Progress::from(format.is_some())
    }

    /// kube-apiserver compares a whole number with the whole part of a bound.
    fn number(&mut self, number: &Number, constraints: &Constraints, path: &Trail<'_>) -> Progress {
        let float = number.as_f64().unwrap_or_default();
        let whole = |limit: f64| {
            let is_whole = self.dialect == Dialect::Crd || limit.fract() == 0.0;
            number.as_i64().filter(|_| is_whole).map(|value| (value, limit as i64))
        };
        let shown = |limit: f64| whole(limit).map_or_else(|| general(limit), |(_, limit)| limit.to_string());
        let mut broken = Vec::new();
        if let Some(factor) = constraints.multiple_of {
            if whole(factor).map_or(factor <= 0.0, |(_, factor)| factor <= 0) {
                let detail = format!("factor MultipleOf declared for {path} must be positive: {}", shown(factor));
                self.errors.invalid(
                    path,
                    whole(factor).map_or(Value::from(factor), |(_, factor)| factor.into()),
                    detail,
                );
            } else if !whole(factor)
                .map_or_else(|| is_multiple(float, factor, self.dialect), |(value, factor)| value % factor == 0)
            {
                broken.push(format!("be a multiple of {}", shown(factor)));
            }
        }
        for (bound, side) in [(constraints.minimum, "greater"), (constraints.maximum, "less")] {
            let Some(Bound { value: limit, is_exclusive }) = bound else { continue };
            let order = whole(limit).map_or(float.partial_cmp(&limit), |(value, limit)| Some(value.cmp(&limit)));
            if !order.is_some_and(|order| if order.is_eq() { !is_exclusive } else { order.is_lt() == (side == "less") })
            {
                broken.push(format!(
                    "be {side} than {}{}",
                    if is_exclusive { "" } else { "or equal to " },
                    shown(limit)
                ));
            }
        }
        broken.iter().for_each(|rule| self.should(path, number.clone(), format_args!("{rule}")));
        2
    }

    fn count(&mut self, count: usize, Counts { least, most }: Counts, parts: &str, path: &Trail<'_>) {
        if let Some(least) = least.filter(|least| (count as i64) < *least) {
            self.should(path, count, format_args!("have at least {least} {parts}"));
        }
        if let Some(most) = most.filter(|most| count as i64 > *most) {
            self.errors.too_many(path, count, most);
        }
    }

    fn list(&mut self, items: &[Value], shape: Shape<'_>, old: Option<Old<'_>>, path: &Trail<'_>) -> Progress {
        let mut progress = 2;
        if shape.node.items.is_some() {
            let old_items = old.map(Old::items);
            for (index, item) in items.iter().enumerate() {
                let old = old_items.as_ref().and_then(|old_items| old_items.find(item));
                progress += self.visit(item, shape.items(), old, &Trail::Index(path, index));
            }
        }
        self.count(items.len(), shape.constraints().items, "items", path);
        progress
    }

    fn object(&mut self, object: &Value, shape: Shape<'_>, old: Option<Old<'_>>, path: &Trail<'_>) -> Progress {
        let mut progress = 1;
        self.count(object.entries().len(), shape.constraints().properties, "properties", path);
        for (key, child) in object.entries() {
            match shape.own_child(key) {
                Some(declared) => {
                    let old = old.and_then(|old| old.field(key, path));
                    progress += self.visit(child, declared, old, &Trail::Field(path, key));
                }
                None if shape.node.allows_any_key == Some(false) => {
                    self.errors.invalid(
                        path,
                        key.as_str(),
                        format_args!("{path}.{key} in body is a forbidden property"),
                    );
                }
                None => {}
            }
        }
        for name in shape.constraints().required.iter().filter(|name| object.get(name).is_none()) {
            self.errors.required(Trail::Field(path, name), "");
        }
        progress
    }

    /// Within a branch, nothing is excused for being unchanged.
    fn branches(&mut self, value: &Value, shape: Shape<'_>, path: &Trail<'_>) -> Progress {
        let Constraints { any_of, one_of, all_of, not, .. } = shape.constraints();
        let Self { dialect, is_default, .. } = *self;
        let attempt = |index: &usize| {
            let mut branch = Self { dialect, is_default, errors: FieldErrors::default() };
            (branch.value(value, shape.schema.shape(*index), None, path), branch.errors)
        };
        let mut progress = 0;
        for (key, branches) in [("anyOf", any_of), ("oneOf", one_of), ("allOf", all_of)] {
            if branches.is_empty() {
                continue;
            }
            let mut attempts: Vec<(Progress, FieldErrors)> = branches.iter().map(attempt).collect();
            let valid = attempts.iter().filter(|(_, errors)| errors.is_empty()).count();
            let rule = match (key, valid) {
                ("anyOf", 0) => "must validate at least one schema (anyOf)".into(),
                ("oneOf", 0) => "must validate one and only one schema (oneOf). Found none valid".into(),
                ("oneOf", 2..) => {
                    format!("must validate one and only one schema (oneOf). Found {valid} valid alternatives")
                }
                ("allOf", 0) => "must validate all the schemas (allOf). None validated".into(),
                ("allOf", _) if valid < branches.len() => "must validate all the schemas (allOf)".into(),
                _ => String::new(),
            };
            if key != "allOf" {
                // The first that passes, or else the first of those that got furthest.
                attempts.sort_by_key(|(progress, errors)| (!errors.is_empty()).then_some(std::cmp::Reverse(*progress)));
                attempts.truncate(usize::from(key == "anyOf" || valid < 2));
            }
            if !rule.is_empty() {
                self.errors.invalid("", "", format_args!("{} {rule}", quote(&path.to_string())));
            }
            for (made, errors) in attempts {
                progress += made;
                self.errors.extend(errors);
            }
        }
        if not.as_ref().is_some_and(|not| attempt(not).1.is_empty()) {
            self.errors.invalid(
                "",
                "",
                format_args!("{} must not validate the schema (not)", quote(&path.to_string())),
            );
        }
        progress
    }
}

/// Within a billionth. kube-apiserver allows that only above a positive whole number.
fn is_multiple(value: f64, factor: f64, dialect: Dialect) -> bool {
    let times = if factor < 1.0 { 1.0 / factor * value } else { value / factor };
    let nearest = if dialect == Dialect::Crd { times.trunc() } else { times.round() };
    let is_near =
        (times - nearest).abs() < 1e-9 * (times + nearest).abs() && (nearest > 0.0 || dialect == Dialect::Plugin);
    times.abs() <= LARGEST_EXACT && (times == nearest || is_near)
}
