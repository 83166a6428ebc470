//! Errors about one field of an object.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A value longer than this is cut short in a message.
const SHOWN_BYTES: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Required,
    Invalid,
    TypeInvalid,
    NotSupported,
    Forbidden,
    Duplicate,
    NotFound,
    TooLong,
    TooMany,
    Internal,
}

const REASONS: [(Reason, &str, &str); 10] = [
    (Reason::Required, "FieldValueRequired", "Required value"),
    (Reason::Invalid, "FieldValueInvalid", "Invalid value"),
    (Reason::TypeInvalid, "FieldValueTypeInvalid", "Invalid value"),
    (Reason::NotSupported, "FieldValueNotSupported", "Unsupported value"),
    (Reason::Forbidden, "FieldValueForbidden", "Forbidden"),
    (Reason::Duplicate, "FieldValueDuplicate", "Duplicate value"),
    (Reason::NotFound, "FieldValueNotFound", "Not found"),
    (Reason::TooLong, "FieldValueTooLong", "Too long"),
    (Reason::TooMany, "FieldValueTooMany", "Too many"),
    (Reason::Internal, "InternalError", "Internal error"),
];

impl Reason {
    /// Reads a name such as `FieldValueRequired`. An unknown one means `Invalid`.
    pub fn from_name(name: &str) -> Self {
        REASONS.iter().find(|row| row.1 == name).map_or(Self::Invalid, |row| row.0)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct FieldError {
    pub reason: Reason,
    pub field: String,
    pub value: Option<Value>,
    pub detail: String,
}

/// One entry of a `Status`'s `details.causes`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
}

impl FieldError {
    pub fn cause(&self) -> Cause {
        let (_, name, title) = REASONS[self.reason as usize];
        let mut message = title.to_owned();
        if let Some(value) = &self.value {
            let shown = value.to_string();
            let end = shown.floor_char_boundary(SHOWN_BYTES);
            message += &format!(": {}{}", &shown[..end], if end < shown.len() { "..." } else { "" });
        }
        if !self.detail.is_empty() {
            message += &format!(": {}", self.detail);
        }
        let field = if self.field.is_empty() { "<nil>" } else { &self.field };
        Cause { reason: name.into(), message, field: field.into() }
    }
}

impl Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = self.cause();
        write!(f, "{}: {}", cause.field, cause.message)
    }
}

/// All the errors on one line.
pub fn summary(errors: &[FieldError]) -> String {
    aggregate(errors.iter().map(ToString::to_string).collect())
}

/// Several errors as one, written as Kubernetes writes them.
pub fn aggregate(mut lines: Vec<String>) -> String {
    lines.dedup();
    if lines.len() == 1 { lines.concat() } else { format!("[{}]", lines.join(", ")) }
}

/// `parent.name`, or `name` at the root.
pub fn child(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}.{name}") }
}

pub(crate) fn supported_values(choices: &[impl AsRef<str>]) -> String {
    let quoted: Vec<String> = choices.iter().map(|choice| crate::go::quote(choice.as_ref())).collect();
    format!("supported values: {}", quoted.join(", "))
}

fn counted(count: impl Display, unit: &str) -> String {
    let count = count.to_string();
    format!("{count} {unit}{}", if count == "1" { "" } else { "s" })
}

/// Collects every error in an object, so that they come back together.
#[derive(Debug, Default)]
pub struct FieldErrors(pub Vec<FieldError>);

impl FieldErrors {
    pub fn add(&mut self, reason: Reason, field: impl Display, value: Option<Value>, detail: impl Display) {
        let cut =
            |text: &dyn Display| crate::shorten(&text.to_string(), crate::limits::FIELD_ERROR_TEXT_BYTES).to_owned();
        if self.0.len() < crate::limits::FIELD_ERRORS {
            self.0.push(FieldError { reason, field: cut(&field), value, detail: cut(&detail) });
        }
    }

    pub fn required(&mut self, field: impl Display, detail: impl Display) {
        self.add(Reason::Required, field, None, detail);
    }

    pub fn forbidden(&mut self, field: impl Display, detail: impl Display) {
        self.add(Reason::Forbidden, field, None, detail);
    }

    pub fn invalid(&mut self, field: impl Display, value: impl Into<Value>, detail: impl Display) {
        self.add(Reason::Invalid, field, Some(value.into()), detail);
    }

    pub fn duplicate(&mut self, field: impl Display, value: impl Into<Value>) {
        self.add(Reason::Duplicate, field, Some(value.into()), "");
    }

    pub fn too_long(&mut self, field: impl Display, limit: impl Display) {
        self.add(Reason::TooLong, field, None, format!("may not be more than {}", counted(limit, "byte")));
    }

    pub fn too_many(&mut self, field: impl Display, count: usize, limit: impl Display) {
        self.add(Reason::TooMany, field, Some(count.into()), format!("must have at most {}", counted(limit, "item")));
    }

    pub fn unsupported(&mut self, field: impl Display, value: impl Into<Value>, supported: &[&str]) {
        self.add(Reason::NotSupported, field, Some(value.into()), supported_values(supported));
    }

    /// Refuses a value that is not among `supported`.
    pub fn one_of(&mut self, field: impl Display, value: &str, supported: &[&str]) {
        if !supported.contains(&value) {
            self.unsupported(field, value, supported);
        }
    }

    /// Adds an error for each problem that a check from [`crate::names`] finds.
    pub fn check(&mut self, field: impl Display, value: &str, check: crate::names::Check) {
        for problem in check(value) {
            self.invalid(&field, value, problem);
        }
    }

    /// As [`Self::check`], for a value that may not be empty.
    pub fn check_required(&mut self, field: impl Display, value: &str, check: crate::names::Check) {
        if value.is_empty() { self.required(field, "") } else { self.check(field, value, check) }
    }

    pub fn immutable(&mut self, field: impl Display, new: &Value, old: &Value) {
        if new != old {
            self.invalid(field, new.clone(), "field is immutable");
        }
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0.into_iter().take(crate::limits::FIELD_ERRORS.saturating_sub(self.0.len())));
    }

    /// The same errors, about a value that lies at `parent`.
    pub fn within(mut self, parent: &str) -> Self {
        for error in &mut self.0 {
            error.field = if error.field.is_empty() { parent.into() } else { format!("{parent}.{}", error.field) };
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Display for FieldErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&summary(&self.0))
    }
}
