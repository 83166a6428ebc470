//! Whether a definition can be served.

use std::collections::HashSet;

use serde_json::Value;

use super::{Definition, Hook, VersionDefinition, is_reserved_group};
use crate::jsonpath::JsonPath;
use crate::schema::check::{self, Findings};
use crate::schema::{Dialect, PRESERVE_UNKNOWN, Schema, VALIDATIONS, field_path};
use crate::{FieldErrors, Json, names};

const MOST_SELECTABLE_FIELDS: usize = 8;

pub fn validate(path: &str, definition: &Definition, dialect: Dialect, findings: &mut Findings) {
    let errors = &mut findings.errors;
    let group = definition.group.as_str();
    if dialect == Dialect::Crd || !is_reserved_group(group) {
        errors.check_required(format!("{path}.group"), group, names::dns_subdomain);
        if names::dns_subdomain(group).is_empty() && !group.contains('.') {
            errors.invalid(format!("{path}.group"), group, "should be a domain with at least one dot");
        }
    }
    match definition.scope.as_str() {
        "" => errors.required(format!("{path}.scope"), ""),
        scope => errors.one_of(format!("{path}.scope"), scope, &["Cluster", "Namespaced"]),
    }
    validate_names(&format!("{path}.names"), definition, errors);
    definition.computed.iter().for_each(|computed| computed.validate(path, definition, errors));
    let versions = &definition.versions;
    let listed: Vec<&str> = versions.iter().map(|version| version.name.as_str()).collect();
    if listed.iter().collect::<HashSet<_>>().len() < listed.len() {
        errors.invalid(format!("{path}.versions"), listed.clone(), "must contain unique version names");
    }
    if versions.iter().filter(|version| version.storage).count() != 1 {
        errors.invalid(format!("{path}.versions"), listed, "must have exactly one version marked as storage version");
    }
    (0..versions.len()).for_each(|index| validate_version(path, definition, index, dialect, findings));
}

/// What the host leaves to a hook, no version may leave undone.
fn validate_strategy(path: &str, definition: &Definition, version: &VersionDefinition, errors: &mut FieldErrors) {
    let own = definition.strategy;
    let has_whole_object = version.subresources.custom.iter().any(|custom| custom.whole_object);
    for (key, is_set, hook) in [
        ("strategy.typed", own.typed, Hook::Defaults),
        ("strategy.typed", own.typed, Hook::Prepare),
        ("strategy.ownGeneration", own.own_generation, Hook::Prepare),
        ("strategy.ownStatus", own.own_status, Hook::Prepare),
        ("wholeObject", has_whole_object, Hook::Prepare),
    ] {
        if is_set && !version.hooks.contains(&hook) {
            errors.required(format!("{path}.hooks"), format!("{key} needs `{}`", hook.as_str()));
        }
    }
}

fn validate_version(path: &str, definition: &Definition, index: usize, dialect: Dialect, findings: &mut Findings) {
    let versions = &definition.versions;
    let version = &versions[index];
    let own = format!("{path}.versions[{index}]");
    validate_strategy(&own, definition, version, &mut findings.errors);
    findings.errors.check(format!("{own}.name"), &version.name, names::dns_1035_label);
    validate_deprecation(&format!("{own}.deprecationWarning"), version, findings);
    // kube-apiserver reports once, at the top, on a part that all versions share.
    let place = |own_name: &str, shared_name: &str, same: &dyn Fn(&VersionDefinition) -> bool| {
        if dialect == Dialect::Crd && versions.iter().all(same) {
            (index == 0).then(|| format!("{path}.{shared_name}"))
        } else {
            Some(format!("{own}.{own_name}"))
        }
    };
    let is_typed = definition.strategy.typed;
    let source = version.schema.parse_own();
    if source.is_null() {
        findings.errors.required(format!("{own}.schema.openAPIV3Schema"), "");
    } else if is_typed {
        for name in version.schema.undefined_references() {
            findings.errors.invalid(format!("{own}.schema.openAPIV3Schema"), name, "is not among the definitions");
        }
    } else if let Some(at) = place("schema", "validation", &|other| other.schema == version.schema) {
        let at = format!("{at}.openAPIV3Schema");
        let mut sharing = versions.iter().filter(|other| other.name == version.name || at.contains(".validation."));
        if sharing.any(|other| other.subresources.status.is_some()) {
            validate_root_beside_status(&at, &source, dialect, &mut findings.objections);
        }
        check::check(&at, &source, dialect, findings);
    }
    if let Some(at) =
        place("selectableFields", "selectableFields", &|other| other.selectable_fields == version.selectable_fields)
        && !version.selectable_fields.is_empty()
    {
        let schema = if is_typed { Schema::compile_typed(&version.schema) } else { Schema::compile(&source, dialect) };
        validate_selectable(&at, version, &schema, dialect, &mut findings.errors);
    }
    if let Some(at) = place("subresources", "subresources", &|other| other.subresources == version.subresources) {
        validate_subresources(&at, version, &mut findings.errors);
    }
    let columns = &version.additional_printer_columns;
    if let Some(at) = place("additionalPrinterColumns", "additionalPrinterColumns", &|other| {
        other.additional_printer_columns == *columns
    }) {
        validate_columns(&at, version, dialect, findings);
    }
}

fn validate_deprecation(field: &str, version: &VersionDefinition, findings: &mut Findings) {
    let Some(warning) = version.deprecation_warning.as_deref() else { return };
    if !version.deprecated {
        return findings.errors.invalid(field, warning, "can only be set for deprecated versions");
    }
    match warning.len() {
        0 => findings.objections.invalid(field, warning, "must not be an empty string"),
        257.. => findings.objections.invalid(field, warning, "must be <= 256 characters long"),
        _ => {}
    }
    if let Some(at) = warning.find(|c| !crate::go::is_printable(c)) {
        let detail =
            format!("must only contain printable UTF-8 characters; non-printable character found at index {at}");
        findings.objections.invalid(field, warning, detail);
    }
}

/// A write to `/status` is checked against the schema of `status` alone, so the root may not tie that to the rest.
fn validate_root_beside_status(path: &str, schema: &Value, dialect: Dialect, objections: &mut FieldErrors) {
    const ALLOWED: &str = "description type format title maximum exclusiveMaximum minimum exclusiveMinimum maxLength \
        minLength pattern maxItems minItems uniqueItems multipleOf required items properties externalDocs example";
    let is_allowed = |key: &str| {
        ALLOWED.split(' ').chain([PRESERVE_UNKNOWN, VALIDATIONS]).any(|allowed| allowed == key)
            || (key == "definitions" && dialect == Dialect::Plugin)
    };
    let when = "at the root of the schema if the status subresource is enabled";
    if !["", "object"].contains(&schema["type"].text()) {
        objections.invalid(
            format!("{path}.type"),
            schema["type"].clone(),
            format!("only \"object\" is allowed as the type {when}"),
        );
    } else if let Some(key) = schema.entries().keys().find(|key| !is_allowed(key)) {
        objections.invalid(
            path,
            key.as_str(),
            format!("only [{ALLOWED} {PRESERVE_UNKNOWN} {VALIDATIONS}] fields are allowed {when}"),
        );
    }
}

fn validate_names(path: &str, definition: &Definition, errors: &mut FieldErrors) {
    let all = &definition.names;
    // In the metrics APIs, a resource is named after its metric.
    let plural = if definition.computed.is_some() { &all.plural.replace(['_', ':'], "x") } else { &all.plural };
    if !names::dns_1035_label(plural).is_empty() {
        errors.check_required(format!("{path}.plural"), &all.plural, names::dns_1035_label);
    }
    errors.check_required(format!("{path}.singular"), &all.singular, names::dns_1035_label);
    errors.check_required(format!("{path}.kind"), &all.kind, names::kind);
    errors.check_required(format!("{path}.listKind"), &all.list_kind, names::kind);
    if !all.kind.is_empty() && all.kind == all.list_kind {
        errors.invalid(format!("{path}.listKind"), all.list_kind.as_str(), "kind and listKind may not be the same");
    }
    for (key, listed) in [("shortNames", &all.short_names), ("categories", &all.categories)] {
        listed
            .iter()
            .enumerate()
            .for_each(|(index, name)| errors.check(format!("{path}.{key}[{index}]"), name, names::dns_1035_label));
    }
}

fn validate_subresources(path: &str, version: &VersionDefinition, errors: &mut FieldErrors) {
    if let Some(scale) = &version.subresources.scale {
        let paths = [
            ("specReplicasPath", Some(&scale.spec_replicas_path), &[".spec"][..]),
            ("statusReplicasPath", Some(&scale.status_replicas_path), &[".status"]),
            ("labelSelectorPath", scale.label_selector_path.as_ref(), &[".spec", ".status"]),
        ];
        for (key, value, roots) in paths {
            match value.map(String::as_str) {
                Some("") if key == "labelSelectorPath" => {}
                Some("") => errors.required(format!("{path}.scale.{key}"), ""),
                Some(value)
                    if !roots.iter().any(|root| value.starts_with(&format!("{root}.")))
                        || value.split('.').count() > 64 =>
                {
                    errors.invalid(
                        format!("{path}.scale.{key}"),
                        value,
                        format!("should be a json path under {}", roots.join(" or ")),
                    );
                }
                _ => {}
            }
        }
    }
    let mut taken = HashSet::from(["status", "scale"]);
    for (index, custom) in version.subresources.custom.iter().enumerate() {
        let field = format!("{path}.custom[{index}]");
        errors.check_required(format!("{field}.name"), &custom.name, names::dns_1035_label);
        if !taken.insert(&custom.name) {
            errors.duplicate(format!("{field}.name"), custom.name.as_str());
        }
        if let Some(body) = &custom.body {
            errors.check_required(format!("{field}.body.version"), &body.version, names::dns_1035_label);
            errors.check_required(format!("{field}.body.kind"), &body.kind, names::kind);
            if !body.group.is_empty() {
                errors.check(format!("{field}.body.group"), &body.group, names::dns_subdomain);
            }
            if custom.whole_object {
                errors.forbidden(format!("{field}.body"), "the body of a wholeObject subresource is the object");
            }
        }
        if custom.verbs.is_empty() && !custom.whole_object {
            errors.required(format!("{field}.verbs"), "");
        }
        custom
            .verbs
            .iter()
            .for_each(|verb| errors.one_of(format!("{field}.verbs"), verb, &["create", "get", "update"]));
    }
}

fn validate_columns(path: &str, version: &VersionDefinition, dialect: Dialect, findings: &mut Findings) {
    const FORMATS: [&str; 8] = ["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];
    const TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];
    for (index, column) in version.additional_printer_columns.iter().enumerate() {
        let field = |key: &str| format!("{path}[{index}].{key}");
        let errors = &mut findings.errors;
        if column.name.is_empty() {
            errors.required(field("name"), "");
        }
        if !column.format.is_empty() && !FORMATS.contains(&column.format.as_str()) {
            findings.objections.invalid(
                field("format"),
                column.format.as_str(),
                format!("must be one of {}", FORMATS.join(",")),
            );
        }
        if column.kind.is_empty() {
            errors.required(field("type"), format!("must be one of {}", TYPES.join(",")));
        } else if !TYPES.contains(&column.kind.as_str()) {
            errors.invalid(field("type"), column.kind.as_str(), format!("must be one of {}", TYPES.join(",")));
        }
        match column.json_path.as_str() {
            "" if dialect == Dialect::Plugin => {}
            "" => errors.required(field("JSONPath"), ""),
            text if !text.starts_with('.') => {
                errors.invalid(field("JSONPath"), text, "must be a simple json path starting with .")
            }
            text if dialect == Dialect::Plugin => JsonPath::parse(text)
                .err()
                .into_iter()
                .for_each(|problem| errors.invalid(field("jsonPath"), text, problem)),
            _ => {}
        }
    }
}

fn validate_selectable(
    path: &str,
    version: &VersionDefinition,
    schema: &Schema,
    dialect: Dialect,
    errors: &mut FieldErrors,
) {
    let mut seen = HashSet::new();
    for (index, selectable) in version.selectable_fields.iter().enumerate() {
        let field = format!("{path}[{index}].jsonPath");
        let text = selectable.json_path.as_str();
        match field_path::resolve(text, schema.root(), false).map(|(_, shape)| shape.kind()) {
            Err(_) if dialect == Dialect::Plugin && [".kind", ".apiVersion"].contains(&text) => {}
            _ if !seen.insert(selectable.label()) => errors.duplicate(field, text),
            _ if selectable.label().starts_with("metadata.") => errors.invalid(field, text, "must not point to fields in metadata"),
            _ if text.is_empty() && dialect == Dialect::Plugin && !selectable.name.is_empty() => {}
            _ if text.is_empty() => errors.required(field, ""),
            Err(problem) => errors.invalid(field, text, format!("is an invalid path: {problem}")),
            Ok("string" | "boolean" | "integer") => {}
            Ok(_) => errors.invalid(field, text, "must point to a field of type string, boolean or integer. Enum string fields and strings with formats are allowed."),
        }
    }
    if seen.len() > MOST_SELECTABLE_FIELDS {
        errors.too_many(path, seen.len(), MOST_SELECTABLE_FIELDS);
    }
}

/// Checks how a conversion or admission webhook is to be reached.
pub fn validate_client_config(path: &str, config: &Value, errors: &mut FieldErrors) {
    let Some(text) = config["url"].as_str().filter(|_| config["service"].is_null()) else {
        if config["service"].is_null() || !config["url"].is_null() {
            return errors.required(path, "exactly one of url or service is required");
        }
        for key in ["name", "namespace"] {
            errors.check_required(format!("{path}.service.{key}"), config["service"][key].text(), names::dns_subdomain);
        }
        if config["service"]["path"].as_str().is_some_and(|path| !path.is_empty() && !path.starts_with('/')) {
            errors.invalid(format!("{path}.service.path"), config["service"]["path"].clone(), "must start with a '/'");
        }
        return;
    };
    let problem = match url::Url::parse(text) {
        Err(_) => "url must be a valid URL",
        Ok(url) if url.scheme() != "https" => "'https' is the only allowed URL scheme",
        Ok(url) if !url.username().is_empty() => "user information is not permitted in the URL",
        Ok(url) if url.fragment().is_some() => "fragments are not permitted in the URL",
        Ok(url) if url.query().is_some() => "query parameters are not permitted in the URL",
        Ok(_) => return,
    };
    errors.invalid(format!("{path}.url"), text, problem);
}
