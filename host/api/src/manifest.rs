//! What a plugin says about itself. `docs/plugin-contract.md` is the reference.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::definition::{self, Definition, Dialect, Hook, VersionDefinition};
use crate::rbac::includes;
use crate::schema::check::Findings;
use crate::{FieldErrors, Json, Operation, Subresource, names};

/// The group of the host's own API.
pub const HOST_GROUP: &str = "wasm-apiserver.io";
pub const WEBHOOK_GROUP: &str = "admissionregistration.k8s.io";

#[derive(Debug, Clone, Default)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub resources: Vec<Definition>,
    pub admission: Vec<AdmissionRule>,
    pub grants: Vec<Grant>,
    pub config_schema: Value,
    /// Rules and defaults that will refuse good objects. `plugin build` fails on them, but a plugin that has them loads.
    pub mistakes: Vec<String>,
    /// What works here, but would be refused in a CRD.
    pub objections: Vec<String>,
    /// The manifest as the plugin wrote it.
    pub source: Value,
}

/// Permission to get and list one resource. `*` stands for every group, or every resource.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    pub group: String,
    pub resource: String,
}

impl Grant {
    pub fn covers(&self, group: &str, resource: &str) -> bool {
        (self.group == "*" || self.group == group) && (self.resource == "*" || self.resource == resource)
    }
}

impl std::fmt::Display for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::status::qualified(&self.resource, &self.group))
    }
}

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

    /// The kind in [`WEBHOOK_GROUP`] that configures this phase's webhooks.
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
}

impl AdmissionRule {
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
            errors.one_of(format!("{path}.scope"), &self.scope, &["*", "Cluster", "Namespaced"]);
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

/// An interface of the WIT that a component may export.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Interface {
    Defaults,
    Strategy,
    Conversion,
    Admission,
    Subresources,
    Columns,
}

impl Interface {
    fn of(hook: Hook) -> Self {
        match hook {
            Hook::Defaults => Self::Defaults,
            Hook::Prepare | Hook::Validate | Hook::ValidateDelete => Self::Strategy,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Defaults => "defaults",
            Self::Strategy => "strategy",
            Self::Conversion => "conversion",
            Self::Admission => "admission",
            Self::Subresources => "subresources",
            Self::Columns => "columns",
        }
    }
}

impl Manifest {
    /// Reads a manifest, and checks it against itself and against the interfaces that its component exports.
    pub fn read(source: Value, exports: impl Fn(Interface) -> bool) -> Result<Self, String> {
        let mut manifest = Self::parse(source)?;
        let mut findings = Findings::forgiving();
        for (index, resource) in manifest.resources.iter().enumerate() {
            definition::validate(&format!("resources[{index}]"), resource, Dialect::Plugin, &mut findings);
        }
        manifest.validate(exports, &mut findings.errors);
        let lines = |found: FieldErrors| found.0.iter().map(ToString::to_string).collect();
        (manifest.mistakes, manifest.objections) = (lines(findings.mistakes), lines(findings.objections));
        if findings.errors.is_empty() { Ok(manifest) } else { Err(findings.errors.to_string()) }
    }

    pub fn schema_warnings(&self) -> impl Iterator<Item = String> {
        self.mistakes
            .iter()
            .chain(&self.objections)
            .map(|finding| format!("a CRD with this schema would be refused: {finding}"))
    }

    /// Reads a manifest that a server has already checked.
    pub fn parse(source: Value) -> Result<Self, String> {
        fn list<T>(source: &Value, key: &str, read: impl Fn(&Value) -> Result<T, String>) -> Result<Vec<T>, String> {
            if !source[key].is_null() && !source[key].is_array() {
                return Err(format!("{key}: must be a list"));
            }
            source[key]
                .items()
                .iter()
                .enumerate()
                .map(|(index, item)| read(item).map_err(|problem| format!("{key}[{index}]: {problem}")))
                .collect()
        }
        Ok(Self {
            name: source["name"].text().into(),
            version: source["version"].text().into(),
            resources: list(&source, "resources", Definition::from_spec)?,
            admission: list(&source, "admission", crate::encoding::typed)?,
            grants: list(&source, "grants", crate::encoding::typed)?,
            config_schema: source["configSchema"].clone(),
            mistakes: Vec::new(),
            objections: Vec::new(),
            source,
        })
    }

    fn validate(&self, exports: impl Fn(Interface) -> bool, errors: &mut FieldErrors) {
        errors.check_required("name", &self.name, names::dns_label);
        if self.version.len() > 64 {
            errors.too_long("version", 64);
        }
        let mut needed = vec![("admission".to_owned(), Interface::Admission, !self.admission.is_empty())];
        let mut seen = HashSet::new();
        for (index, resource) in self.resources.iter().enumerate() {
            let path = format!("resources[{index}]");
            if !seen.insert(resource.full_name()) || !seen.insert(format!("{}/{}", resource.group, resource.names.kind))
            {
                errors.duplicate(format!("{path}.names"), resource.full_name());
            }
            needed.push((
                format!("{path}.versions"),
                Interface::Conversion,
                resource.versions.iter().any(|other| other.schema != resource.versions[0].schema),
            ));
            for (at, version) in resource.versions.iter().enumerate() {
                needed.extend(
                    interfaces(version)
                        .map(|(key, interface, is_used)| (format!("{path}.versions[{at}].{key}"), interface, is_used)),
                );
            }
        }
        for (field, interface, _) in needed.iter().filter(|(_, interface, is_used)| *is_used && !exports(*interface)) {
            errors.forbidden(
                field,
                format!("this needs the `{}` interface, which the component does not export", interface.as_str()),
            );
        }
        self.admission
            .iter()
            .enumerate()
            .for_each(|(index, rule)| rule.validate(&format!("admission[{index}]"), errors));
        for (index, _) in self.grants.iter().enumerate().filter(|(_, grant)| grant.resource.is_empty()) {
            errors.required(format!("grants[{index}].resource"), "");
        }
    }

    pub fn serves(&self, group: &str, plural: &str) -> bool {
        self.resources.iter().any(|own| own.group == group && own.names.plural == plural)
    }

    /// Checks the operator's config against the plugin's schema for it.
    pub fn check_config(&self, config: &Value) -> Result<(), String> {
        if self.config_schema.is_null() {
            return Ok(());
        }
        let schema = crate::schema::Schema::compile(&self.config_schema, Dialect::Plugin);
        let mut errors = FieldErrors::default();
        let known: Vec<&str> = self.config_schema["properties"].entries().keys().map(String::as_str).collect();
        if !schema.root().preserves_unknown() && schema.root().values().is_none() {
            config.entries().keys().for_each(|key| errors.one_of("key", key, &known));
        }
        schema.validate(config, None, &mut errors);
        if errors.is_empty() { Ok(()) } else { Err(errors.to_string()) }
    }
}

/// Each part of a version that calls for an interface, that interface, and whether the version has that part.
fn interfaces(version: &VersionDefinition) -> [(&'static str, Interface, bool); 5] {
    let has_hook_in = |interface| version.hooks.iter().any(|hook| Interface::of(*hook) == interface);
    [
        ("hooks", Interface::Defaults, has_hook_in(Interface::Defaults)),
        ("hooks", Interface::Strategy, has_hook_in(Interface::Strategy)),
        ("subresources.custom", Interface::Subresources, !version.subresources.custom.is_empty()),
        (
            "additionalPrinterColumns",
            Interface::Columns,
            version.additional_printer_columns.iter().any(|column| column.json_path.is_empty()),
        ),
        (
            "selectableFields",
            Interface::Columns,
            version.selectable_fields.iter().any(|field| field.json_path.is_empty()),
        ),
    ]
}
