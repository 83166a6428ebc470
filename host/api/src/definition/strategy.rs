//! Where a plugin's resource departs from how a custom resource behaves, as Kubernetes' own kinds do.

use serde::Deserialize;

/// The groups that kube-apiserver serves.
const RESERVED_GROUPS: [&str; 24] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

pub fn is_reserved_group(group: &str) -> bool {
    RESERVED_GROUPS.contains(&group)
}

/// `docs/authors/typed-kinds.md` has the rules for each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StrategyDefinition {
    /// The plugin's type decodes, defaults and validates. The schema only prunes, merges and documents.
    pub typed: bool,
    /// A name is any step of a path that the hooks accept.
    pub own_names: bool,
    /// `prepare` sets `metadata.generation`.
    pub own_generation: bool,
    /// `prepare` keeps the status and the rest of the object apart.
    pub own_status: bool,
    /// `codec.decode` reads protobuf bodies.
    pub protobuf: bool,
    /// A strategic merge patch follows the schema's patch strategies, and OpenAPI offers it.
    pub patch_strategies: bool,
    /// `deletion.terms` says how each object is deleted.
    pub deletion_terms: bool,
    pub allow_create_on_update: bool,
    pub allow_unconditional_update: bool,
    pub return_deleted_object: bool,
}
