//! The ClusterRoles through which a plugin's resources join `admin`, `edit` and `view`.

use serde_json::{Value, json};

use super::API_VERSION;
use crate::Json;
use crate::manifest::{Manifest, USER_ROLES};
use crate::rbac::GROUP;

/// On each: the plugin's name.
pub const ROLE_LABEL: &str = "wasm-apiserver.io/role-of";

pub fn role_name(plugin: &str, role: &str) -> String {
    format!("wasm-apiserver:{plugin}:{role}")
}

impl Manifest {
    /// The ClusterRoles that are aggregated into those roles. With the Plugin's `uid`, they go when it does.
    pub fn cluster_roles(&self, plugin: &str, uid: Option<&str>) -> Vec<Value> {
        let owner = uid.map(|uid| json!([{ "apiVersion": API_VERSION, "kind": "Plugin", "name": plugin, "uid": uid }]));
        let describe = |role: &str| {
            let rules: Vec<_> = self.roles.iter().filter(|own| own.role == role).map(|own| own.grant.rule()).collect();
            let labels = json!({ ROLE_LABEL: plugin, format!("{GROUP}/aggregate-to-{role}"): "true" });
            let mut metadata = json!({ "name": role_name(plugin, role), "labels": labels });
            metadata.set("ownerReferences", owner.clone());
            let object = json!({ "apiVersion": format!("{GROUP}/v1"), "kind": "ClusterRole", "metadata": metadata, "rules": rules });
            (!rules.is_empty()).then_some(object)
        };
        USER_ROLES.into_iter().filter_map(describe).collect()
    }
}
