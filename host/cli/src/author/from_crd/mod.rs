//! `plugin new --from-crd`: source code that serves the same API as some CRDs.

mod js;
mod python;
mod rust;
mod types;

use std::path::Path;

use anyhow::{Result, bail};
use api::cel::Budget;
use api::definition::{Definition, Dialect, VersionDefinition};
use api::encoding::yaml;
use api::schema::Schema;
use api::schema::check::Findings;
use api::schema::generate::Generator;
use api::{FieldErrors, Json};
use serde_json::{Value, json};

use super::language::Language;
use crate::terminal::complain;

/// How many made-up objects are tried as the example.
const EXAMPLE_ATTEMPTS: usize = 300;

/// Names that the SDKs and the languages have a use for.
const TAKEN: &str = "Annotated Any AnyObject Api Box Column Deserialize Error Errors Field From JsonSchema Metadata None Object Objects Operation \
    Option Plugin Policy Query Request Resource Result Rule Selectable Self Serialize String Subresource Value Vec";

/// The paths and contents of the files that differ from the template's.
pub fn files(path: &Path, language: Language, plugin: &str) -> Result<[(&'static str, String); 3]> {
    let definitions = read(path)?;
    let source = match language {
        Language::Rust => rust::source(&definitions),
        Language::Python => python::source(&definitions, plugin),
        Language::Js => js::source(&definitions, plugin),
    };
    let examples: Vec<(Value, bool)> = definitions.iter().map(example).collect();
    let case = |(object, is_valid): &(Value, bool)| {
        let (name, verb) = if *is_valid { ("can be created", "create") } else { ("can be listed", "list") };
        json!({ "name": format!("a {} {name}", object["kind"].text()), "request": { "verb": verb, "object": object } })
    };
    let encode = |value: &Value| yaml::encode(value).map_err(anyhow::Error::msg);
    Ok([
        (language.source(), source),
        ("example.yaml", examples.iter().map(|(object, _)| encode(object)).collect::<Result<Vec<_>>>()?.join("---\n")),
        ("tests/cases.yaml", encode(&examples.iter().map(case).collect())?),
    ])
}

/// Each definition has its stored version first, as the hub.
fn read(path: &Path) -> Result<Vec<Definition>> {
    let documents = yaml::parse_all(&std::fs::read(path)?).map_err(anyhow::Error::msg)?;
    let objects =
        documents.iter().flat_map(|document| std::iter::once(&document.value).chain(document.value["items"].items()));
    let mut definitions = Vec::new();
    for crd in objects.filter(|object| object["kind"] == "CustomResourceDefinition") {
        let mut definition = Definition::from_spec(&crd["spec"]).map_err(anyhow::Error::msg)?;
        let mut findings = Findings::forgiving();
        api::definition::validate("spec", &definition, Dialect::Crd, &mut findings);
        // `plugin build` reports the lesser findings.
        let errors = findings.errors;
        if !errors.is_empty() {
            bail!("{:?} is not a valid apiextensions.k8s.io/v1 CRD: {errors}", crd.name());
        }
        if crd["spec"]["conversion"]["strategy"] == "Webhook" {
            complain(format!(
                "warning: {} has a conversion webhook: write its logic into the plugin's conversions",
                crd.name()
            ));
        }
        if definition.versions.iter().any(|version| version.schema != definition.versions[0].schema) {
            complain(format!(
                "warning: the versions of {} differ: write the conversions. Until then they keep only shared fields, and may fail where a required one is missing",
                crd.name()
            ));
        }
        if definition.names.list_kind != format!("{}List", definition.names.kind) {
            complain(format!("warning: {} has a listKind of its own, which is not kept", crd.name()));
        }
        definition.versions.sort_by_key(|version| !version.storage);
        definitions.push(definition);
    }
    if definitions.is_empty() { bail!("it holds no CustomResourceDefinition") } else { Ok(definitions) }
}

/// A small object, and whether it is valid.
fn example(definition: &Definition) -> (Value, bool) {
    let version = definition.versions.iter().find(|version| version.served).unwrap_or(&definition.versions[0]);
    let source = &version.schema.parse();
    let schema = Schema::compile(source, Dialect::Plugin);
    let mut generator = Generator::new(source, &[], 1);
    let candidates = (0..EXAMPLE_ATTEMPTS).map(|_| {
        let mut object = generator.object();
        let mut errors = FieldErrors::default();
        object.unset("status");
        object.set("apiVersion", api::object::api_version(&definition.group, &version.name));
        object.set("kind", definition.names.kind.as_str());
        object.set("metadata", json!({ "name": "first" }));
        let mut defaulted = object.clone();
        schema.apply_defaults(&mut defaulted);
        schema.validate(&defaulted, None, &mut errors);
        errors.extend(schema.validate_rules(&defaulted, None, &errors, &mut Budget::default()).errors);
        (object, errors.is_empty())
    });
    let best = candidates
        .min_by_key(|(object, is_valid)| (!is_valid, object["spec"].is_null(), object.to_string().len()))
        .unwrap_or_default();
    if !best.1 || (best.0["spec"].is_null() && source["properties"]["spec"].is_object()) {
        complain(format!(
            "warning: no valid {} could be made up: edit example.yaml before you apply it",
            definition.names.kind
        ));
    }
    best
}

/// A version's type is named after the kind, and after the version too where there are several.
fn type_name(definition: &Definition, version: &VersionDefinition) -> String {
    let suffix = if definition.versions.len() > 1 { version.name.as_str() } else { "" };
    let name = types::pascal_case(&format!("{} {suffix}", definition.names.kind));
    if TAKEN.split_whitespace().any(|taken| taken == name) { name + "Kind" } else { name }
}

/// A version's settings, under the names that the JavaScript SDK has for them. Null stands for a default.
fn settings(definition: &Definition, version: &VersionDefinition) -> Value {
    let scale = version.subresources.scale.as_ref().map(|paths| {
        let mut scale =
            json!({ "specReplicasPath": paths.spec_replicas_path, "statusReplicasPath": paths.status_replicas_path });
        scale.set("labelSelectorPath", paths.label_selector_path.clone());
        scale
    });
    let mut settings = json!({});
    settings.set("status", version.subresources.status.as_ref().map(|_| true));
    settings.set("scale", scale);
    settings.set("deprecated", definition.deprecation_warning(version));
    settings.set("served", (!version.served).then_some(false));
    settings.set_list(
        "selectable",
        version.selectable_fields.iter().map(|field| field.json_path.as_str().into()).collect(),
    );
    settings
}

/// The names that differ from their defaults.
fn names(definition: &Definition) -> Value {
    let own = &definition.names;
    let mut names = json!({ "group": definition.group, "kind": own.kind, "plural": own.plural });
    names.set("singular", (own.singular != own.kind.to_lowercase()).then_some(own.singular.as_str()));
    names.set("namespaced", (!definition.is_namespaced()).then_some(false));
    for (key, list) in [("shortNames", &own.short_names), ("categories", &own.categories)] {
        names.set(key, (!list.is_empty()).then(|| json!(list)));
    }
    names
}

/// JSON as source code, in a language that spells scalars its own way.
fn literal(value: &Value, scalar: fn(&Value) -> String) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| literal(item, scalar)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(map) => {
            let members =
                map.iter().map(|(key, inner)| format!("{}: {}", scalar(&key.as_str().into()), literal(inner, scalar)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
        other => scalar(other),
    }
}
