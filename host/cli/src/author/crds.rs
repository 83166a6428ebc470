//! `plugin inspect --crds`: a plugin's resources as CustomResourceDefinitions.

use anyhow::{Result, bail, ensure};
use api::Json;
use api::definition::{Definition, VersionDefinition};
use api::manifest::Manifest;
use api::schema::{PRESERVE_UNKNOWN, REF_PREFIX};
use serde_json::{Value, json};

use crate::terminal::{complain, say};

pub fn print(manifest: &Manifest) -> Result<()> {
    let stored = convertible(manifest)?;
    let computed = manifest.resources.iter().filter(|own| own.computed.is_some());
    computed.for_each(|own| complain(format!("warning: {} is computed, and is left out", own.full_name())));
    for definition in stored {
        let text = api::encoding::yaml::encode(&crd(definition)).map_err(anyhow::Error::msg)?;
        say(format!("---\n{}", text.trim_end_matches('\n')));
        let lacking = lacking(definition);
        if !lacking.is_empty() {
            complain(format!("warning: as a CRD, {} lacks {}", definition.full_name(), lacking.join(", ")));
        }
    }
    manifest.schema_warnings().for_each(|warning| complain(format!("warning: {warning}")));
    Ok(())
}

/// The stored resources, if all of them can be CRDs.
pub fn convertible(manifest: &Manifest) -> Result<Vec<&Definition>> {
    ensure!(!manifest.resources.is_empty(), "{} serves no resources", manifest.name);
    let mut names = manifest.resources.iter().filter(|own| !own.group.contains('.') || own.strategy.typed);
    if let Some(name) = names.next().map(Definition::full_name) {
        bail!("{name} cannot be a CRD: it is typed, or its group has no dot");
    }
    let stored: Vec<_> = manifest.resources.iter().filter(|own| own.computed.is_none()).collect();
    ensure!(!stored.is_empty(), "{} has only computed resources, which cannot be CRDs", manifest.name);
    Ok(stored)
}

/// What only a plugin can do.
pub fn lacking(definition: &Definition) -> Vec<&'static str> {
    let any = |test: &dyn Fn(&VersionDefinition) -> bool| definition.versions.iter().any(test);
    let parts = [
        ("its hooks", any(&|version| !version.hooks.is_empty())),
        (
            "the conversions that its versions need (serve only one, or add a webhook)",
            any(&|version| version.schema != definition.versions[0].schema),
        ),
        ("its own subresources", any(&|version| !version.subresources.custom.is_empty())),
        (
            "its computed columns",
            any(&|version| version.additional_printer_columns.iter().any(|own| own.json_path.is_empty())),
        ),
        (
            "its computed selectable fields",
            any(&|version| version.selectable_fields.iter().any(|own| own.json_path.is_empty())),
        ),
        ("a schema where a type contains itself", any(&|version| version.schema.parse()["definitions"].is_object())),
    ];
    parts.into_iter().filter_map(|(part, is_lacking)| is_lacking.then_some(part)).collect()
}

pub fn crd(definition: &Definition) -> Value {
    let mut names = json!(definition.names);
    names.entries_mut().retain(|_, name| *name != json!([]));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": definition.full_name() },
        "spec": {
            "group": definition.group, "scope": definition.scope, "names": names,
            "versions": definition.versions.iter().map(version).collect::<Value>(),
        },
    })
}

fn version(own: &VersionDefinition) -> Value {
    let mut version = json!({
        "name": own.name, "served": own.served, "storage": own.storage, "schema": { "openAPIV3Schema": schema(own) },
    });
    version.set("deprecated", own.deprecated.then_some(true));
    version.set("deprecationWarning", own.deprecation_warning.clone());
    let mut subresources = json!({});
    subresources.set("status", own.subresources.status.clone());
    subresources.set("scale", own.subresources.scale.as_ref().map(super::from_crd::scale_paths));
    version.set("subresources", Some(subresources).filter(|declared| !declared.entries().is_empty()));
    let columns = own.additional_printer_columns.iter().filter(|column| !column.json_path.is_empty()).map(|column| {
        let mut column = json!(column);
        column.entries_mut().retain(|_, value| *value != "" && *value != 0);
        column
    });
    version.set_list("additionalPrinterColumns", columns.collect());
    let fields = own.selectable_fields.iter().filter(|field| !field.json_path.is_empty());
    version.set_list("selectableFields", fields.map(|field| json!({ "jsonPath": field.json_path })).collect());
    version
}

fn schema(version: &VersionDefinition) -> Value {
    let mut schema = version.schema.parse();
    let definitions = schema.unset("definitions");
    expand(&mut schema, &definitions, true);
    // Editors flag a field that the schema lacks.
    if schema["properties"].entries().is_empty() {
        schema.unset("properties");
    } else {
        for (name, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
            schema.at("properties").set_default(name, json!({ "type": kind }));
        }
    }
    schema
}

/// A CRD has no references. Each is replaced by its definition, within which any value stands for the next.
fn expand(node: &mut Value, definitions: &Value, is_outermost: bool) {
    let reference = node.unset("$ref");
    let definition = reference.as_str().map(|name| &definitions[name.trim_start_matches(REF_PREFIX)]);
    match definition {
        Some(definition) if is_outermost => {
            definition.entries().iter().for_each(|(key, value)| node.set_default(key, value.clone()));
        }
        Some(definition) => {
            node.set("type", Some(definition["type"].clone()).filter(|kind| kind == "object"));
            node.set(PRESERVE_UNKNOWN, true);
        }
        None => {}
    }
    let is_outermost = is_outermost && definition.is_none();
    for (key, inner) in node.as_object_mut().into_iter().flatten() {
        match (key.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| expand(field, definitions, is_outermost))
            }
            ("items" | "additionalProperties", inner) => expand(inner, definitions, is_outermost),
            _ => {}
        }
    }
}
