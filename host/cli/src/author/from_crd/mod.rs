//! `plugin new --from-crd`: source code that serves the same API as some CRDs.

mod example;
mod js;
mod modules;
mod naming;
mod python;
mod rust;
mod types;

use std::path::Path;

use anyhow::{Result, bail};
use api::Json;
use api::definition::{Definition, Dialect, ScalePaths, VersionDefinition};
use api::encoding::yaml;
use api::schema::check::Findings;
use serde_json::{Value, json};

use self::types::Types;
use super::language::Language;
use crate::terminal::complain;

/// A list or a map that is longer than this is written on several lines.
const LITERAL_WIDTH: usize = 80;

/// Paths, and the contents of the files at them.
type Files = Vec<(String, String)>;

/// The files that differ from the template's.
pub fn files(path: &Path, language: Language, plugin: &str) -> Result<Files> {
    let definitions = read(path)?;
    let types = Types::of(&definitions);
    let mut files = match language {
        Language::Rust => rust::files(&types),
        Language::Go => bail!(
            "--from-crd writes Rust, Python or JavaScript. For a Go project that has its types, use --from-kubebuilder"
        ),
        Language::Python => python::files(&types, plugin),
        Language::Js => js::files(&types, plugin),
    };
    let examples: Vec<(Value, bool)> = definitions.iter().map(example::example).collect();
    for (object, _) in examples.iter().filter(|(_, is_valid)| !is_valid) {
        complain(format!(
            "warning: no valid {} could be made up: edit example.yaml before you apply it",
            object["kind"].text()
        ));
    }
    let case = |(object, is_valid): &(Value, bool)| {
        let (name, verb) = if *is_valid { ("can be created", "create") } else { ("can be listed", "list") };
        json!({ "name": format!("a {} {name}", object["kind"].text()), "request": { "verb": verb, "object": object } })
    };
    let encode = |value: &Value| yaml::encode(value).map_err(anyhow::Error::msg);
    files.extend([
        (
            "example.yaml".into(),
            examples.iter().map(|(object, _)| encode(object)).collect::<Result<Vec<_>>>()?.join("---\n"),
        ),
        ("tests/cases.yaml".into(), encode(&examples.iter().map(case).collect())?),
    ]);
    Ok(files)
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

/// As a CRD has them.
pub fn scale_paths(paths: &ScalePaths) -> Value {
    let mut scale =
        json!({ "specReplicasPath": paths.spec_replicas_path, "statusReplicasPath": paths.status_replicas_path });
    scale.set("labelSelectorPath", paths.label_selector_path.clone());
    scale
}

/// A version's settings, under the names that the JavaScript SDK has for them. Null stands for a default.
fn settings(definition: &Definition, version: &VersionDefinition) -> Value {
    let mut settings = json!({});
    settings.set("status", version.subresources.status.as_ref().map(|_| true));
    settings.set("scale", version.subresources.scale.as_ref().map(scale_paths));
    settings.set("deprecated", definition.deprecation_warning(version));
    // With the hub's rules, it would gain the hub's `/status` too.
    let lacks_hubs_status =
        definition.versions[0].subresources.status.is_some() && version.subresources.status.is_none();
    settings.set("hubRules", lacks_hubs_status.then_some(false));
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
        Value::Array(items) => enclosed(["[", "]"], items.iter().map(|item| literal(item, scalar)).collect()),
        Value::Object(map) => {
            let members =
                map.iter().map(|(key, inner)| format!("{}: {}", scalar(&key.as_str().into()), literal(inner, scalar)));
            enclosed(["{", "}"], members.collect())
        }
        other => scalar(other),
    }
}

/// The parts between brackets: on one line if they fit, and otherwise on one each.
fn enclosed([open, close]: [&str; 2], parts: Vec<String>) -> String {
    match parts.join(", ") {
        line if line.len() <= LITERAL_WIDTH && !line.contains('\n') => format!("{open}{line}{close}"),
        // A bracket that opens a block of its own need not be on a line of its own.
        line if parts.len() == 1 && line.contains('\n') && open.ends_with('(') => format!("{open}{line}{close}"),
        _ => format!("{open}\n{}{close}", indented(&parts.iter().map(|part| format!("{part},\n")).collect::<String>())),
    }
}

fn indented(code: &str) -> String {
    code.lines().map(|line| format!("    {line}\n")).collect()
}
