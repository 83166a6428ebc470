//! What a resource is. This is the shape of a CRD's `spec`, and plugins and built-in kinds use it too.

mod computed;
mod strategy;
mod validate;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::table::Column;
use crate::{Subresource, Verb};

pub use crate::schema::Dialect;
pub use computed::{BackendHook, CacheDefinition, ComputedDefinition};
pub use strategy::{StrategyDefinition, is_reserved_group};
pub use validate::{validate, validate_client_config};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Definition {
    pub group: String,
    pub names: Names,
    pub scope: String,
    pub versions: Vec<VersionDefinition>,
    pub strategy: StrategyDefinition,
    pub computed: Option<ComputedDefinition>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Names {
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub kind: String,
    pub list_kind: String,
    pub categories: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionDefinition {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    pub deprecated: bool,
    pub deprecation_warning: Option<String>,
    pub schema: crate::schema::SchemaSource,
    pub subresources: Subresources,
    pub additional_printer_columns: Vec<Column>,
    pub selectable_fields: Vec<SelectableField>,
    /// The plugin hooks that this version has. The host calls no others.
    pub hooks: Vec<Hook>,
    /// The version whose hooks run too, on each write through this one. Its own name says that none is meant to.
    pub hooks_from: Option<String>,
    /// `validate` is called even if it is not among the hooks, to refuse what the plugin's type cannot hold.
    pub checks_type: bool,
    /// Its type cannot tell `0` or `false` from an absent field, as with Go's `omitempty`.
    pub omits_zeros: bool,
    /// Its type with nothing set. No manager owns the fields that are always there.
    pub empty_object: Value,
}

impl VersionDefinition {
    pub fn calls_validate(&self) -> bool {
        self.checks_type || self.hooks.contains(&Hook::Validate)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    Defaults,
    Prepare,
    Validate,
    ValidateDelete,
}

impl Hook {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Defaults => "defaults",
            Self::Prepare => "prepare",
            Self::Validate => "validate",
            Self::ValidateDelete => "validate-delete",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Subresources {
    pub status: Option<Value>,
    pub scale: Option<ScalePaths>,
    pub custom: Vec<CustomSubresource>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScalePaths {
    pub spec_replicas_path: String,
    pub status_replicas_path: String,
    pub label_selector_path: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CustomSubresource {
    pub name: String,
    /// Some of `get`, `create` and `update`.
    pub verbs: Vec<String>,
    pub description: String,
    /// Admission judges a body that has a kind, as an object that the request creates.
    pub body: Option<GroupVersionKind>,
    /// It is read, replaced and patched as the whole object, like `/status`. `prepare` keeps it to its part.
    pub whole_object: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct GroupVersionKind {
    pub group: String,
    pub version: String,
    pub kind: String,
}

impl Subresources {
    /// Every subresource that is declared.
    pub fn all(&self) -> impl Iterator<Item = Subresource> {
        let status = self.status.as_ref().map(|_| Subresource::Status);
        let scale = self.scale.as_ref().map(|_| Subresource::Scale);
        status.into_iter().chain(scale).chain(self.custom.iter().map(|custom| Subresource::Custom(custom.name.clone())))
    }

    pub fn find_custom(&self, subresource: &Subresource) -> Option<&CustomSubresource> {
        self.custom.iter().find(|custom| custom.name == subresource.as_str())
    }

    /// Whether the subresource's own hook answers requests to it.
    pub fn has_handler(&self, subresource: &Subresource) -> bool {
        subresource.is_custom() && self.find_custom(subresource).is_none_or(|custom| !custom.whole_object)
    }

    /// None if the subresource is not declared.
    pub fn verbs(&self, subresource: &Subresource) -> Option<Vec<Verb>> {
        let standard = || vec![Verb::Get, Verb::Patch, Verb::Update];
        match subresource {
            Subresource::None => None,
            Subresource::Status => self.status.as_ref().map(|_| standard()),
            Subresource::Scale => self.scale.as_ref().map(|_| standard()),
            Subresource::Custom(_) if !self.has_handler(subresource) => Some(standard()),
            Subresource::Custom(_) => {
                Some(self.find_custom(subresource)?.verbs.iter().map(|verb| verb.as_str().into()).collect())
            }
        }
    }

    /// The group, version and kind of a subresource's body, where that is not the resource's own.
    pub fn body_kind(&self, subresource: &Subresource) -> Option<[&str; 3]> {
        match subresource {
            Subresource::None | Subresource::Status => None,
            Subresource::Scale => Some(["autoscaling", "v1", "Scale"]),
            Subresource::Custom(_) => {
                self.find_custom(subresource)?.body.as_ref().map(|body| [&*body.group, &body.version, &body.kind])
            }
        }
    }
}

/// A field that selectors may name: one at `json_path`, or one that the strategy computes under `name`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SelectableField {
    pub json_path: String,
    pub name: String,
    /// Its value where the object has nothing at `json_path`.
    pub default: String,
}

impl SelectableField {
    pub fn label(&self) -> &str {
        if self.name.is_empty() { self.json_path.trim_start_matches('.') } else { &self.name }
    }
}

impl Definition {
    /// Reads a `spec`, filling in the names that may be left out.
    pub fn from_spec(spec: &Value) -> Result<Self, String> {
        let mut definition: Self = crate::encoding::typed(spec)?;
        let names = &mut definition.names;
        if names.singular.is_empty() {
            names.singular = names.kind.to_lowercase();
        }
        if names.list_kind.is_empty() && !names.kind.is_empty() {
            names.list_kind = format!("{}List", names.kind);
        }
        Ok(definition)
    }

    pub fn is_namespaced(&self) -> bool {
        self.scope == "Namespaced"
    }

    /// `plural.group`.
    pub fn full_name(&self) -> String {
        crate::status::qualified(&self.names.plural, &self.group)
    }

    pub fn storage_version(&self) -> &str {
        self.versions.iter().find(|version| version.storage).map_or("", |version| &version.name)
    }

    pub fn version(&self, name: &str) -> Option<&VersionDefinition> {
        self.versions.iter().find(|version| version.name == name)
    }

    /// The `Warning` that every request to a deprecated version gets.
    pub fn deprecation_warning(&self, version: &VersionDefinition) -> Option<String> {
        let name = |version: &str| format!("{}/{version} {}", self.group, self.names.kind);
        let standard = || {
            let current =
                self.versions.iter().filter(|other| other.served && !other.deprecated).map(|other| other.name.as_str());
            let better = current
                .min_by_key(|other| version_order(other))
                .filter(|other| version_order(other) < version_order(&version.name));
            format!(
                "{} is deprecated{}",
                name(&version.name),
                better.map(|better| format!("; use {}", name(better))).unwrap_or_default()
            )
        };
        version.deprecated.then(|| version.deprecation_warning.clone().unwrap_or_else(standard))
    }
}

/// Sorts the most preferred version first: `v2`, `v1`, `v1beta2`, `v1beta1`, `v1alpha1`, then other names.
pub fn version_order(name: &str) -> (Reverse<(u8, u32, u32)>, &str) {
    let rank = || {
        let rest = name.strip_prefix('v')?;
        let (stage, (major, minor)) = match (rest.split_once("alpha"), rest.split_once("beta")) {
            (Some(parts), _) => (1, parts),
            (_, Some(parts)) => (2, parts),
            _ => (3, (rest, "0")),
        };
        Some((stage, major.parse().ok()?, minor.parse().ok()?))
    };
    (Reverse(rank().unwrap_or_default()), name)
}
