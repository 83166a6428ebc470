use std::fmt;

use api::Status;

pub type HookResult<T> = Result<T, HookFailure>;

/// Why a hook gave no result. The pipeline treats a verdict and a breakdown differently, so this becomes a [`Status`]
/// only on its way out.
#[derive(Debug, Clone, PartialEq)]
pub enum HookFailure {
    /// It found errors in the object's fields.
    Invalid(Status),
    /// It refused the request for another reason.
    Denied(Status),
    /// It crashed or ran past a limit, or its input or its answer was malformed. This is the cause.
    Broken(String),
    /// It did not run, since its type cannot hold a field of one of its objects.
    Unreadable(Status),
    /// It has too many calls in progress, and the client may try again.
    Busy(String),
}

impl HookFailure {
    /// Whether it could not judge the objects that it was given.
    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Broken(_) | Self::Unreadable(_))
    }

    /// Whether the hook ran to its end, and decided against the request.
    pub fn is_verdict(&self) -> bool {
        matches!(self, Self::Invalid(_) | Self::Denied(_))
    }
}

impl From<HookFailure> for Status {
    fn from(failure: HookFailure) -> Self {
        match failure {
            HookFailure::Invalid(status) | HookFailure::Denied(status) | HookFailure::Unreadable(status) => status,
            HookFailure::Broken(cause) => Self::internal(cause),
            HookFailure::Busy(message) => Self::try_later(message),
        }
    }
}

/// The message that a client would get.
impl fmt::Display for HookFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Status::from(self.clone()).fmt(f)
    }
}
