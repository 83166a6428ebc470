//! What a plugin would add to the roles `admin`, `edit` and `view`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Grant, Manifest};
use crate::FieldErrors;
use crate::rbac::GROUP;

/// Each includes the next.
pub const USER_ROLES: [&str; 3] = ["admin", "edit", "view"];
/// On a ClusterRole that holds such rules: the plugin's name.
pub const ROLE_LABEL: &str = "wasm-apiserver.io/role-of";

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

pub fn role_name(plugin: &str, role: &str) -> String {
    format!("wasm-apiserver:{plugin}:{role}")
}

impl Manifest {
    /// The ClusterRoles that are aggregated into those roles. With the Plugin's `uid`, they go when it does.
    pub fn cluster_roles(&self, plugin: &str, uid: Option<&str>) -> Vec<Value> {
        let owner = uid.map(
            |uid| json!([{ "apiVersion": crate::plugin::API_VERSION, "kind": "Plugin", "name": plugin, "uid": uid }]),
        );
        let describe = |role: &str| {
            let rules: Vec<_> = self.roles.iter().filter(|own| own.role == role).map(|own| own.grant.rule()).collect();
            let labels = json!({ ROLE_LABEL: plugin, format!("{GROUP}/aggregate-to-{role}"): "true" });
            let mut metadata = json!({ "name": role_name(plugin, role), "labels": labels });
            crate::Json::set(&mut metadata, "ownerReferences", owner.clone());
            let object = json!({ "apiVersion": format!("{GROUP}/v1"), "kind": "ClusterRole", "metadata": metadata, "rules": rules });
            (!rules.is_empty()).then_some(object)
        };
        USER_ROLES.into_iter().filter_map(describe).collect()
    }
}
