use std::fmt;

use api::Status;
use api::manifest::AdmissionRule;

/// A plugin or a CRD, by name.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Plugin(String),
    Crd(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plugin(name) => write!(f, "plugin {name:?}"),
            Self::Crd(name) => write!(f, "CustomResourceDefinition {name:?}"),
        }
    }
}

/// A plugin or CRD that should be served here and is not. A request that needs it gets a 503, never a 404.
pub struct Absence {
    pub source: Source,
    /// Groups and plurals.
    pub resources: Vec<(String, String)>,
    /// The writes that may not go ahead without it.
    pub rules: Vec<AdmissionRule>,
    /// None while it is still loading.
    pub failure: Option<String>,
}

impl Absence {
    /// The plugin's name, if it is a plugin that is absent.
    pub fn plugin(&self) -> Option<&str> {
        match &self.source {
            Source::Plugin(name) => Some(name),
            Source::Crd(_) => None,
        }
    }

    pub fn status(&self) -> Status {
        match &self.failure {
            None => Status::try_later(format!("{} is still loading", self.source)),
            Some(failure) => Status::new(503, format!("{} is not running: {failure}", self.source)),
        }
    }
}
