//! Which writes a plugin or a webhook sees.

use serde::{Deserialize, Serialize};

use crate::rbac::includes;
use crate::{FieldErrors, Operation, Subresource};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Mutate,
    #[default]
    Validate,
}

impl Phase {
    /// In the order in which they run.
    pub const ALL: [Self; 2] = [Self::Mutate, Self::Validate];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }

    /// The kind in [`super::WEBHOOK_GROUP`] that configures this phase's webhooks.
    pub fn configuration_kind(self) -> &'static str {
        match self {
            Self::Mutate => "MutatingWebhookConfiguration",
            Self::Validate => "ValidatingWebhookConfiguration",
        }
    }

    pub fn configuration_plural(self) -> &'static str {
        match self {
            Self::Mutate => "mutatingwebhookconfigurations",
            Self::Validate => "validatingwebhookconfigurations",
        }
    }
}

/// The writes that an admission hook sees. A webhook's rules have this shape too, less the phase.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionRule {
    pub phase: Phase,
    pub operations: Vec<String>,
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub scope: String,
    /// Which of the plugin's policies it belongs to. They are asked one after another, lowest first.
    #[serde(skip_serializing_if = "is_first")]
    pub policy: u32,
    /// Whether a write to `/scale` counts as an update of its object. None if the plugin does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub includes_scale: Option<bool>,
}

fn is_first(policy: &u32) -> bool {
    *policy == 0
}

impl AdmissionRule {
    pub const SCOPES: [&str; 3] = ["*", "Cluster", "Namespaced"];

    pub fn everything() -> Self {
        let all = || vec!["*".to_owned()];
        Self {
            operations: all(),
            api_groups: all(),
            api_versions: all(),
            resources: vec!["*/*".into()],
            ..Self::default()
        }
    }

    /// Whether the rule names this write, in whatever version.
    pub fn matches(
        &self,
        operation: Operation,
        group: &str,
        (resource, subresource): (&str, &Subresource),
        namespaced: bool,
    ) -> bool {
        let names_resource = |pattern: &String| {
            let (parent, child) = pattern.split_once('/').unwrap_or((pattern, ""));
            (parent == "*" || parent == resource) && (child == "*" || child == subresource.as_str())
        };
        includes(&self.operations, operation.as_str())
            && includes(&self.api_groups, group)
            && self.resources.iter().any(names_resource)
            && self.scope != if namespaced { "Cluster" } else { "Namespaced" }
    }

    pub fn validate(&self, path: &str, errors: &mut FieldErrors) {
        let lists = [
            ("operations", &self.operations),
            ("apiGroups", &self.api_groups),
            ("apiVersions", &self.api_versions),
            ("resources", &self.resources),
        ];
        for (key, _) in lists.iter().filter(|(_, list)| list.is_empty()) {
            errors.required(format!("{path}.{key}"), "");
        }
        for (index, operation) in self.operations.iter().enumerate() {
            errors.one_of(
                format!("{path}.operations[{index}]"),
                operation,
                &["*", "CONNECT", "CREATE", "DELETE", "UPDATE"],
            );
        }
        if !self.scope.is_empty() {
            errors.one_of(format!("{path}.scope"), &self.scope, &Self::SCOPES);
        }
    }
}

impl std::fmt::Display for AdmissionRule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let power = if self.phase == Phase::Mutate { "may change or refuse" } else { "may refuse" };
        let groups: Vec<&str> =
            self.api_groups.iter().map(|group| if group.is_empty() { "core" } else { group }).collect();
        write!(
            f,
            "{power} {} of {} in group {}",
            self.operations.join(", "),
            self.resources.join(", "),
            groups.join(", ")
        )
    }
}
