//! Every refusal is a [`Status`], worded as kube-apiserver words it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::field::Cause;
use crate::{FieldError, FieldErrors, limits};

pub type Result<T, E = Status> = std::result::Result<T, E>;

const UNEXPECTED_RESPONSE: &str = "UnexpectedServerResponse";

/// A failed request, as a client sees it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub details: Option<Box<Details>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u32>,
}

/// The object that an error is about. `kind` is a plural resource name, except in [`Subject::invalid`].
#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

/// `name.group`, or just `name` in the core group.
pub fn qualified(name: &str, group: &str) -> String {
    if group.is_empty() { name.into() } else { format!("{name}.{group}") }
}

/// The name and the group in what [`qualified`] gives.
pub fn split_qualified(qualified: &str) -> (&str, &str) {
    qualified.split_once('.').unwrap_or((qualified, ""))
}

impl Subject<'_> {
    fn status(self, code: u16, reason: &str, message: String) -> Status {
        let details =
            Details { name: self.name.into(), group: self.group.into(), kind: self.kind.into(), ..Details::default() };
        Status { code, reason: reason.into(), message, details: Some(Box::new(details)) }
    }

    pub fn not_found(self) -> Status {
        self.status(404, "NotFound", format!("{self} not found"))
    }

    pub fn already_exists(self) -> Status {
        self.status(409, "AlreadyExists", format!("{self} already exists"))
    }

    pub fn conflict(self, why: impl Display) -> Status {
        self.status(409, "Conflict", format!("Operation cannot be fulfilled on {self}: {why}"))
    }

    pub fn modified(self) -> Status {
        self.conflict("the object has been modified; please apply your changes to the latest version and try again")
    }

    pub fn forbidden(self, why: impl Display) -> Status {
        let message = match (self.kind, self.name) {
            ("", _) => format!("forbidden: {why}"),
            (_, "") => format!("{} is forbidden: {why}", qualified(self.kind, self.group)),
            _ => format!("{self} is forbidden: {why}"),
        };
        self.status(403, "Forbidden", message)
    }

    pub fn unsupported_verb(self, verb: &str) -> Status {
        let message = format!("{verb} is not supported on resources of kind {:?}", qualified(self.kind, self.group));
        Subject { name: "", ..self }.status(405, "MethodNotAllowed", message)
    }

    pub fn invalid(self, errors: &[FieldError]) -> Status {
        let errors = &errors[..errors.len().min(limits::FIELD_ERRORS)];
        let mut status = self.status(422, "Invalid", format!("{self} is invalid: {}", crate::field::summary(errors)));
        status.details_mut().causes = errors.iter().map(FieldError::cause).collect();
        status
    }
}

impl FieldErrors {
    /// A 422 about `subject`, if there is any error.
    pub fn finish(self, subject: Subject<'_>) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(subject.invalid(&self.0)) }
    }
}

impl Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", qualified(self.kind, self.group), self.name)
    }
}

impl Status {
    /// A status with the reason that Kubernetes pairs with `code`.
    pub fn new(code: u16, message: impl Display) -> Self {
        let reason = match code {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            406 => "NotAcceptable",
            409 => "Conflict",
            410 => "Expired",
            413 => "RequestEntityTooLarge",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            500 => "InternalError",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "",
        };
        Self { code, reason: reason.into(), message: message.to_string(), details: None }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(400, message)
    }

    pub fn no_route() -> Self {
        Self { details: Some(Box::default()), ..Self::new(404, "the server could not find the requested resource") }
    }

    pub fn wrong_method() -> Self {
        let message = "the server does not allow this method on the requested resource";
        Self { details: Some(Box::default()), ..Self::new(405, message) }
    }

    pub fn too_large(what: impl Display) -> Self {
        Self::new(413, format!("Request entity too large: {what}"))
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(500, format!("Internal error occurred: {cause}")).with_cause("", cause, "")
    }

    /// A 503 that invites a retry. Never use it for a write that may have committed.
    pub fn try_later(message: impl Display) -> Self {
        Self::new(503, message).retry_after(1)
    }

    pub fn revision_too_large(wanted: i64, current: i64) -> Self {
        Self::new(504, format!("Timeout: Too large resource version: {wanted}, current: {current}"))
            .with_cause("ResourceVersionTooLarge", "Too large resource version", "")
            .retry_after(1)
    }

    /// Another server failed a request with a body that is no Status. client-go gives that the same cause.
    pub fn unexpected_response(code: u16, server: impl Display, body: &str) -> Self {
        Self::new(code, format!("{code} from {server}: {body}")).with_cause(UNEXPECTED_RESPONSE, body, "")
    }

    pub fn is_unexpected_response(&self) -> bool {
        self.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == UNEXPECTED_RESPONSE)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// Whether another write got in first, or the object exists already.
    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    pub fn retry_after(mut self, seconds: u32) -> Self {
        self.details_mut().retry_after_seconds = Some(seconds);
        self
    }

    pub fn with_cause(mut self, reason: &str, message: impl Display, field: &str) -> Self {
        let cause = Cause { reason: reason.into(), message: message.to_string(), field: field.into() };
        self.details_mut().causes.push(cause);
        self
    }

    fn details_mut(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    pub fn to_json(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "code": self.code,
        });
        if !self.reason.is_empty() {
            status["reason"] = self.reason.as_str().into();
        }
        if let Some(details) = &self.details {
            status["details"] = json!(details);
        }
        status
    }
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Status {}
