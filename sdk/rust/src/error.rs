use std::fmt::{self, Display};

use serde::Serialize;

/// What a hook returns.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a hook does not let a request go on. `?` turns any other error into [`Error::Broken`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Error {
    /// A 422.
    Invalid(Errors),
    /// A refusal, with an HTTP status from 400 to 499.
    #[non_exhaustive]
    Denied(u16, String),
    /// The hook could not decide: a 500, unless an admission plugin's failure policy is `Ignore`.
    Broken(String),
}

impl Error {
    /// A 403.
    pub fn forbidden(why: impl Display) -> Self {
        Self::denied(403, why)
    }

    /// A 422 about one field. From a conversion, it says that the other version has no form for the value.
    pub fn invalid(field: impl Display, value: impl Serialize, why: impl Display) -> Self {
        let mut errors = Errors::default();
        errors.invalid(field, value, why);
        Self::Invalid(errors)
    }

    /// As a pure hook reports it.
    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Invalid(errors) => serde_json::json!(errors.0).to_string(),
            other => other.to_string(),
        }
    }

    /// A refusal with another HTTP status from 400 to 499.
    pub fn denied(code: u16, why: impl Display) -> Self {
        Self::Denied(code, why.to_string())
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Broken(error.to_string())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(errors) => write!(f, "invalid: {}", errors.fields().join(", ")),
            Self::Denied(_, message) | Self::Broken(message) => f.write_str(message),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct FieldError {
    pub field: String,
    pub reason: &'static str,
    pub detail: String,
    pub value: Option<String>,
}

impl Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.field.as_str(), self.value.as_deref().unwrap_or_default(), &self.detail];
        f.write_str(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
    }
}

/// What is wrong with an object's fields. A field is named by its path, such as `spec.ports[0].name`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Errors(pub(crate) Vec<FieldError>);

impl Errors {
    fn add(&mut self, field: impl Display, reason: &'static str, value: Option<String>, detail: impl Display) {
        self.0.push(FieldError { field: field.to_string(), reason, detail: detail.to_string(), value });
    }

    /// The value is wrong.
    pub fn invalid(&mut self, field: impl Display, value: impl Serialize, why: impl Display) {
        self.add(field, "FieldValueInvalid", serde_json::to_string(&value).ok(), why);
    }

    /// The field must be set.
    pub fn required(&mut self, field: impl Display, why: impl Display) {
        self.add(field, "FieldValueRequired", None, why);
    }

    /// The field may not be set, or not be changed.
    pub fn forbidden(&mut self, field: impl Display, why: impl Display) {
        self.add(field, "FieldValueForbidden", None, why);
    }

    /// The value is there twice.
    pub fn duplicate(&mut self, field: impl Display, value: impl Serialize) {
        self.add(field, "FieldValueDuplicate", serde_json::to_string(&value).ok(), "");
    }

    /// The paths that have errors, in order.
    pub fn fields(&self) -> Vec<&str> {
        self.0.iter().map(|error| error.field.as_str()).collect()
    }

    /// `Ok` if there are no errors.
    pub fn into_result(self) -> Result {
        if self.0.is_empty() { Ok(()) } else { Err(Error::Invalid(self)) }
    }
}

/// Why other objects could not be read.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum ReadError {
    /// No such resource is served. That is not the same as there being no objects.
    NotServed(String),
    /// No grant covers the read, or the hook is pure.
    Forbidden(String),
    /// The query is malformed, or an object does not fit the type that it was read into.
    Invalid(String),
    /// The answer is not known just now.
    Unavailable(String),
}

impl Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::NotServed(message) | Self::Forbidden(message) | Self::Invalid(message) | Self::Unavailable(message)) =
            self;
        f.write_str(message)
    }
}

impl std::error::Error for ReadError {}
