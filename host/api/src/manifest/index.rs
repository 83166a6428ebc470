//! Fields that a plugin computes for any resource's objects, so that its own reads can select by them.

use serde::Deserialize;

use super::ResourceReference;
use crate::FieldErrors;

pub(super) const MAX_INDEXES: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct IndexDefinition {
    /// What a field selector calls it.
    pub name: String,
    #[serde(flatten)]
    pub of: ResourceReference,
}

impl IndexDefinition {
    pub(super) fn validate(&self, path: &str, errors: &mut FieldErrors) {
        self.of.validate(path, errors);
        if self.of.version.is_empty() {
            errors.required(format!("{path}.version"), "");
        }
        if self.name.is_empty() || self.name.contains([',', '=', '!', '\\']) {
            errors.invalid(format!("{path}.name"), self.name.as_str(), "must not be empty, or have any of , = ! \\");
        }
    }
}
