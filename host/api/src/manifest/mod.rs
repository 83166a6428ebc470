//! What a plugin says about itself. `docs/reference/plugin-contract.md` is the reference.

mod admission;
mod changes;
mod controller;
mod grant;
mod index;
mod loopholes;
mod roles;

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use crate::definition::{self, Definition, Dialect, Hook, VersionDefinition, is_reserved_group};
use crate::schema::check::Findings;
use crate::schema::{SharedDefinitions, translate};
use crate::{FieldErrors, Json, names};

pub use self::admission::{AdmissionRule, Phase};
pub use self::changes::changes;
pub use self::controller::{ControllerDefinition, ResourceReference};
pub use self::grant::{Grant, READ_VERBS};
pub use self::index::IndexDefinition;
pub use self::roles::{RoleRule, USER_ROLES};

/// The group of the host's own API.
pub const HOST_GROUP: &str = "wasm-apiserver.io";
pub const WEBHOOK_GROUP: &str = "admissionregistration.k8s.io";

#[derive(Debug, Clone, Default)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub resources: Vec<Definition>,
    pub admission: Vec<AdmissionRule>,
    pub controllers: Vec<ControllerDefinition>,
    pub indexes: Vec<IndexDefinition>,
    /// The parts of its admission that `--disable-admission-plugins` may name.
    pub admission_steps: Vec<String>,
    /// Those that it lists, and those that its controllers need.
    pub grants: Vec<Grant>,
    pub roles: Vec<RoleRule>,
    pub config_schema: Value,
    /// Keywords, rules and defaults that will not do what they say. `plugin build` fails on them, but a plugin that has them loads.
    pub mistakes: Vec<String>,
    /// What works here, but would be refused in a CRD.
    pub objections: Vec<String>,
    /// The manifest as the plugin wrote it.
    pub source: Value,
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
    Controller,
    Watches,
    Codec,
    Deletion,
    Backend,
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
            Self::Controller => "controller",
            Self::Watches => "watches",
            Self::Codec => "codec",
            Self::Deletion => "deletion",
            Self::Backend => "backend",
        }
    }
}

impl Manifest {
    /// Reads a manifest, and checks it against itself and against the interfaces that its component exports.
    pub fn read(source: Value, exports: impl Fn(Interface) -> bool) -> Result<Self, String> {
        let mut findings = Findings::forgiving();
        let mut manifest = Self::translate(source, &mut findings)?;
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
        Self::translate(source, &mut Findings::forgiving())
    }

    fn translate(written: Value, findings: &mut Findings) -> Result<Self, String> {
        let mut source = written.clone();
        let shared = Some(source.unset("definitions")).filter(Value::is_object).map(SharedDefinitions::new);
        let resources = source.items_at("resources").iter_mut().enumerate();
        for (index, resource) in resources.filter(|(_, resource)| !resource["strategy"]["typed"].is_true()) {
            for (at, version) in resource.items_at("versions").iter_mut().enumerate() {
                let path = format!("resources[{index}].versions[{at}].schema.openAPIV3Schema");
                version
                    .pointer_mut("/schema/openAPIV3Schema")
                    .into_iter()
                    .for_each(|schema| translate(&path, schema, findings));
            }
        }
        source.get_mut("configSchema").into_iter().for_each(|schema| translate("configSchema", schema, findings));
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
        let mut manifest = Self {
            name: source["name"].text().into(),
            version: source["version"].text().into(),
            resources: list(&source, "resources", |spec| Definition::from_spec(spec).map(with_hubs_status))?,
            admission: list(&source, "admission", crate::encoding::typed)?,
            controllers: list(&source, "controllers", crate::encoding::typed)?,
            indexes: list(&source, "indexes", crate::encoding::typed)?,
            admission_steps: list(&source, "admissionSteps", crate::encoding::typed)?,
            grants: list(&source, "grants", crate::encoding::typed)?,
            roles: list(&source, "roles", crate::encoding::typed)?,
            config_schema: source["configSchema"].clone(),
            mistakes: Vec::new(),
            objections: Vec::new(),
            source: written,
        };
        if manifest.controllers.len() > controller::MAX_CONTROLLERS {
            return Err(format!("controllers: must have at most {} items", controller::MAX_CONTROLLERS));
        }
        if manifest.indexes.len() > index::MAX_INDEXES {
            return Err(format!("indexes: must have at most {} items", index::MAX_INDEXES));
        }
        let typed = manifest.resources.iter_mut().filter(|resource| resource.strategy.typed);
        for version in typed.flat_map(|resource| &mut resource.versions) {
            shared.iter().for_each(|shared| version.schema.share(shared.clone()));
        }
        manifest.add_controllers_grants();
        Ok(manifest)
    }

    /// A grant for some namespaces meets no need of a controller, which is for all of them.
    fn add_controllers_grants(&mut self) {
        for needed in self.controllers.iter().flat_map(ControllerDefinition::grants).collect::<Vec<_>>() {
            let plural = needed.resource.split('/').next().unwrap_or_default();
            let everywhere: Vec<Grant> = self.grants.iter().filter(|own| own.namespaces.is_empty()).cloned().collect();
            if !self.serves(&needed.group, plural) && !needed.is_met_by(&everywhere) {
                self.grants.push(needed);
            }
        }
    }

    fn validate_controllers(&self, errors: &mut FieldErrors) {
        for (index, controller) in self.controllers.iter().enumerate() {
            let path = format!("controllers[{index}]");
            controller.validate(&path, errors);
            if self.controllers[..index].iter().any(|other| other.name == controller.name) {
                errors.duplicate(format!("{path}.name"), controller.name.as_str());
            }
            let ResourceReference { group, version, resource } = &controller.subject;
            let own = self.resources.iter().find(|own| own.group == *group && own.names.plural == *resource);
            for used in std::iter::once(&controller.subject).chain(&controller.owns).chain(controller.watched()) {
                if self.serves(&used.group, &used.resource) && !self.stores(&used.group, &used.resource) {
                    errors
                        .forbidden(&path, format!("{used} is computed, and a controller follows only stored objects"));
                }
            }
            if let Some(own) = own.filter(|_| !version.is_empty()) {
                let served = own.versions.iter().filter(|own| own.served).map(|own| own.name.as_str());
                errors.one_of(format!("{path}.for.version"), version, &served.collect::<Vec<_>>());
            }
        }
    }

    fn validate(&self, exports: impl Fn(Interface) -> bool, errors: &mut FieldErrors) {
        errors.check_required("name", &self.name, names::dns_label);
        if self.version.len() > 64 {
            errors.too_long("version", 64);
        }
        let mut needed = vec![
            ("admission".to_owned(), Interface::Admission, !self.admission.is_empty()),
            ("controllers".to_owned(), Interface::Controller, !self.controllers.is_empty()),
            ("controllers".to_owned(), Interface::Watches, self.controllers.iter().any(|own| own.watches.is_some())),
            ("indexes".to_owned(), Interface::Columns, !self.indexes.is_empty()),
        ];
        let mut seen = HashSet::new();
        let mut kinds = HashMap::new();
        for (index, resource) in self.resources.iter().enumerate() {
            let path = format!("resources[{index}]");
            let first = *kinds.entry((&resource.group, &resource.names.kind)).or_insert(resource);
            // In the metrics APIs, every metric is a resource of the same kind.
            let may_share_kind =
                [first, resource].iter().all(|own| own.computed.is_some()) && first.versions == resource.versions;
            if !seen.insert(resource.full_name()) || !(std::ptr::eq(first, resource) || may_share_kind) {
                errors.duplicate(format!("{path}.names"), resource.full_name());
            }
            needed.push((format!("{path}.computed"), Interface::Backend, resource.computed.is_some()));
            needed.push((format!("{path}.strategy.protobuf"), Interface::Codec, resource.strategy.protobuf));
            needed.push((
                format!("{path}.strategy.deletionTerms"),
                Interface::Deletion,
                resource.strategy.deletion_terms,
            ));
            needed.push((
                format!("{path}.versions"),
                Interface::Conversion,
                resource.versions.iter().any(|other| other.schema != resource.versions[0].schema),
            ));
            for (at, version) in resource.versions.iter().enumerate() {
                if let Some(hub) = &version.hooks_from {
                    let is_hub =
                        |other: &&VersionDefinition| other.hooks_from.as_ref().is_none_or(|own| *own == other.name);
                    let hubs: Vec<&str> =
                        resource.versions.iter().filter(is_hub).map(|hub| hub.name.as_str()).collect();
                    errors.one_of(format!("{path}.versions[{at}].hooksFrom"), hub, &hubs);
                }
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
        self.validate_controllers(errors);
        self.roles.iter().enumerate().for_each(|(at, rule)| rule.validate(&format!("roles[{at}]"), self, errors));
        self.indexes.iter().enumerate().for_each(|(at, index)| index.validate(&format!("indexes[{at}]"), errors));
        for (index, grant) in self.grants.iter().enumerate().take(self.source["grants"].items().len()) {
            if grant.resource.is_empty() {
                errors.required(format!("grants[{index}].resource"), "");
            }
            if grant.group == HOST_GROUP && !grant.only_reads() {
                errors.forbidden(format!("grants[{index}].verbs"), "a plugin can never write plugins");
            }
            grant.validate(&format!("grants[{index}]"), errors);
        }
    }

    /// Those of its groups that Kubernetes has for itself.
    pub fn reserved_groups(&self) -> BTreeSet<&str> {
        self.resources.iter().map(|own| own.group.as_str()).filter(|group| is_reserved_group(group)).collect()
    }

    pub fn serves(&self, group: &str, plural: &str) -> bool {
        self.resources.iter().any(|own| own.group == group && own.names.plural == plural)
    }

    pub fn stores(&self, group: &str, plural: &str) -> bool {
        self.resources.iter().any(|own| own.group == group && own.names.plural == plural && own.computed.is_none())
    }

    /// Whether it has hooks that may use `client` and `http`.
    pub fn makes_calls(&self) -> bool {
        !self.controllers.is_empty() || self.resources.iter().any(|own| own.computed.is_some())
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
            if let Some(key) = config.entries().keys().next().filter(|_| known.is_empty()) {
                return Err(format!("{key:?} is given, and this plugin takes no config"));
            }
            config.entries().keys().for_each(|key| errors.one_of("key", key, &known));
        }
        schema.validate(config, None, &mut errors);
        if errors.is_empty() { Ok(()) } else { Err(errors.to_string()) }
    }
}

/// A version with its hub's rules keeps `status` to the subresource if the hub does, or it would be a way round that.
fn with_hubs_status(mut resource: Definition) -> Definition {
    for at in 0..resource.versions.len() {
        let hub = resource.versions[at].hooks_from.as_ref().and_then(|hub| resource.version(hub));
        if let Some(status) = hub.and_then(|hub| hub.subresources.status.clone()) {
            resource.versions[at].subresources.status = Some(status);
        }
    }
    resource
}

/// Each part of a version that calls for an interface, that interface, and whether the version has that part.
fn interfaces(version: &VersionDefinition) -> [(&'static str, Interface, bool); 5] {
    let has_hook_in = |interface| version.hooks.iter().any(|hook| Interface::of(*hook) == interface);
    [
        ("hooks", Interface::Defaults, has_hook_in(Interface::Defaults)),
        ("hooks", Interface::Strategy, has_hook_in(Interface::Strategy) || version.checks_type),
        (
            "subresources.custom",
            Interface::Subresources,
            version.subresources.custom.iter().any(|own| !own.whole_object),
        ),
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
