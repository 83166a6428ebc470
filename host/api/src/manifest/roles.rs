//! What a plugin would add to the roles `admin`, `edit` and `view`.

use serde::Deserialize;

use super::{Grant, Manifest};
use crate::FieldErrors;

/// Each includes the next.
pub const USER_ROLES: [&str; 3] = ["admin", "edit", "view"];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RoleRule {
    pub role: String,
    #[serde(flatten)]
    pub grant: Grant,
}

impl RoleRule {
    /// A plugin opens only its own resources, so that accepting its roles gives away nothing else.
    pub(super) fn validate(&self, path: &str, manifest: &Manifest, errors: &mut FieldErrors) {
        let Grant { group, resource, namespaces, .. } = &self.grant;
        errors.one_of(format!("{path}.role"), &self.role, &USER_ROLES);
        if !manifest.serves(group, resource.split('/').next().unwrap_or_default()) {
            errors.invalid(format!("{path}.resource"), resource.as_str(), "must be one of the plugin's own resources");
        }
        if !namespaces.is_empty() {
            errors.forbidden(format!("{path}.namespaces"), "a role holds wherever it is bound");
        }
        if self.role == "view" && !self.grant.only_reads() {
            errors.forbidden(format!("{path}.verbs"), "the role view only reads");
        }
        self.grant.validate(path, errors);
    }
}

impl std::fmt::Display for RoleRule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "lets the role {} {}", self.role, self.grant.describe())
    }
}
