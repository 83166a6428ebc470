//! Whether a definition can be served.

use std::collections::HashSet;

use serde_json::Value;

use super::{Definition, VersionDefinition};
use crate::jsonpath::JsonPath;
use crate::schema::{Schema, structural};
use crate::{FieldErrors, Json, names};

const MOST_SELECTABLE_FIELDS: usize = 8;

/// A plugin may do more than a CRD: recursive schemas, and computed columns and fields.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Crd,
    Plugin,
}

pub fn validate(path: &str, definition: &Definition, dialect: Dialect, errors: &mut FieldErrors) {
    let group = definition.group.as_str();
    errors.check_required(format!("{path}.group"), group, names::dns_subdomain);
    if names::dns_subdomain(group).is_empty() && !group.contains('.') {
        errors.invalid(format!("{path}.group"), group, "should be a domain with at least one dot");
    }
    match definition.scope.as_str() {
        "" => errors.required(format!("{path}.scope"), ""),
        scope => errors.one_of(format!("{path}.scope"), scope, &["Cluster", "Namespaced"]),
    }
    validate_names(&format!("{path}.names"), definition, errors);
    let versions = &definition.versions;
    let listed: Vec<&str> = versions.iter().map(|version| version.name.as_str()).collect();
    if listed.iter().collect::<HashSet<_>>().len() < listed.len() {
        errors.invalid(format!("{path}.versions"), listed.clone(), "must contain unique version names");
    }
    if versions.iter().filter(|version| version.storage).count() != 1 {
        errors.invalid(format!("{path}.versions"), listed, "must have exactly one version marked as storage version");
    }
    (0..versions.len()).for_each(|index| validate_version(path, versions, index, dialect, errors));
}

fn validate_version(
    path: &str,
    versions: &[VersionDefinition],
    index: usize,
    dialect: Dialect,
    errors: &mut FieldErrors,
) {
    let version = &versions[index];
    let own = format!("{path}.versions[{index}]");
    errors.check(format!("{own}.name"), &version.name, names::dns_1035_label);
    if version.deprecation_warning.is_some() && !version.deprecated {
        errors.invalid(
            format!("{own}.deprecationWarning"),
            version.deprecation_warning.clone(),
            "can only be set for deprecated versions",
        );
    }
    // kube-apiserver reports once, at the top, on a part that all versions share.
    let place = |own_name: &str, shared_name: &str, same: &dyn Fn(&VersionDefinition) -> bool| {
        if dialect == Dialect::Crd && versions.iter().all(same) {
            (index == 0).then(|| format!("{path}.{shared_name}"))
        } else {
            Some(format!("{own}.{own_name}"))
        }
    };
    let before = errors.0.len();
    let source = version.schema.parse();
    if source.is_null() {
        errors.required(format!("{own}.schema.openAPIV3Schema"), "");
    } else if let Some(at) = place("schema", "validation", &|other| other.schema == version.schema) {
        structural::check(&format!("{at}.openAPIV3Schema"), &source, dialect == Dialect::Plugin, errors);
    }
    match (errors.0.len() == before).then(|| Schema::compile(&source)) {
        Some(Ok(schema)) => {
            if let Some(at) = place("selectableFields", "selectableFields", &|other| {
                other.selectable_fields == version.selectable_fields
            }) {
                validate_selectable(&at, version, &schema, dialect, errors);
            }
        }
        Some(Err(problem)) if errors.is_empty() => errors.invalid(format!("{own}.schema.openAPIV3Schema"), "", problem),
        _ => {}
    }
    if let Some(at) = place("subresources", "subresources", &|other| other.subresources == version.subresources) {
        validate_subresources(&at, version, errors);
    }
    let columns = &version.additional_printer_columns;
    if let Some(at) = place("additionalPrinterColumns", "additionalPrinterColumns", &|other| {
        other.additional_printer_columns == *columns
    }) {
        validate_columns(&at, version, dialect, errors);
    }
}

fn validate_names(path: &str, definition: &Definition, errors: &mut FieldErrors) {
    let all = &definition.names;
    errors.check_required(format!("{path}.plural"), &all.plural, names::dns_1035_label);
    errors.check_required(format!("{path}.singular"), &all.singular, names::dns_1035_label);
    let mixed_case: names::Check = |kind| {
        names::dns_1035_label(&kind.to_lowercase())
            .iter()
            .map(|problem| format!("may have mixed case, but should otherwise match: {problem}"))
            .collect()
    };
    errors.check_required(format!("{path}.kind"), &all.kind, mixed_case);
    errors.check_required(format!("{path}.listKind"), &all.list_kind, mixed_case);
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
        if custom.verbs.is_empty() {
            errors.required(format!("{field}.verbs"), "");
        }
        custom
            .verbs
            .iter()
            .for_each(|verb| errors.one_of(format!("{field}.verbs"), verb, &["create", "get", "update"]));
    }
}

fn validate_columns(path: &str, version: &VersionDefinition, dialect: Dialect, errors: &mut FieldErrors) {
    const TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];
    for (index, column) in version.additional_printer_columns.iter().enumerate() {
        let field = |key: &str| format!("{path}[{index}].{key}");
        if column.name.is_empty() {
            errors.required(field("name"), "");
        }
        if !TYPES.contains(&column.kind.as_str()) {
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
        let target = text
            .strip_prefix('.')
            .and_then(|rest| rest.split('.').try_fold(schema.root(), |shape, step| shape.declared(step)));
        match target.map(|shape| shape.kind()) {
            _ if !seen.insert(selectable.label()) => errors.duplicate(field, text),
            _ if selectable.label().starts_with("metadata.") => errors.invalid(field, text, "must not point to fields in metadata"),
            _ if text.is_empty() && dialect == Dialect::Plugin && !selectable.name.is_empty() => {}
            _ if text.is_empty() => errors.required(field, ""),
            None => errors.invalid(field, text, "is an invalid path: does not refer to a valid field"),
            Some("string" | "boolean" | "integer") => {}
            Some(_) => errors.invalid(field, text, "must point to a field of type string, boolean or integer. Enum string fields and strings with formats are allowed."),
        }
    }
    if seen.len() > MOST_SELECTABLE_FIELDS {
        errors.add(
            crate::field::Reason::TooMany,
            path,
            Some(seen.len().into()),
            format!("must have at most {MOST_SELECTABLE_FIELDS} items"),
        );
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
