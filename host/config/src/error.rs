/// Why the server cannot start, or a command cannot go on. It is shown to the operator as it is.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub String);

impl SetupError {
    pub fn about(subject: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self(format!("{subject}: {cause}"))
    }
}

impl From<api::Status> for SetupError {
    fn from(status: api::Status) -> Self {
        Self(status.message)
    }
}
