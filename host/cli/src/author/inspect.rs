//! `plugin inspect`.

use std::path::Path;

use anyhow::{Context, Result};
use api::Json;
use api::definition::ComputedDefinition;
use api::manifest::Manifest;
use serde_json::Value;

use crate::terminal::{during, say};

/// Compiled code that has not been made again for this long is deleted.
const CACHE_LIFE: std::time::Duration = std::time::Duration::from_secs(3600);

/// A component's manifest under an empty config, checked as a server would check it.
pub async fn describe(bytes: &[u8]) -> Result<Manifest> {
    describe_with(bytes, &Value::Null).await
}

pub async fn describe_with(bytes: &[u8], config: &Value) -> Result<Manifest> {
    let runtime = runtime::Runtime::new(super::scratch::compile_cache()?, super::scratch::compiler_for(bytes))?;
    let digest = api::plugin::digest(bytes);
    runtime.trim_cache(std::slice::from_ref(&digest), CACHE_LIFE);
    let component = during("Compiling", runtime.compile(&digest, bytes)).await?;
    let manifest = runtime::Plugin::new("", component, config, runtime::Limits::default()).manifest().await;
    manifest.map_err(anyhow::Error::msg)
}

fn describe_computed(computed: &ComputedDefinition) -> String {
    let verbs: Vec<String> = computed.offered_verbs().iter().map(ToString::to_string).collect();
    let cache = computed.cache.map(|cache| {
        format!("; cached for {} s, for {}", cache.seconds, if cache.shared { "all users" } else { "each user" })
    });
    format!("computed: {}{}", verbs.join(", "), cache.unwrap_or_default())
}

pub async fn run(file: &Path, as_crds: bool) -> Result<()> {
    let bytes = std::fs::read(file).with_context(|| file.display().to_string())?;
    let manifest = describe(&bytes).await.with_context(|| file.display().to_string())?;
    if as_crds {
        return super::crds::print(&manifest);
    }
    let line = |label: &str, text: String| say(format!("{label:11}{text}"));
    line("Name:", format!("{} {}", manifest.name, manifest.version));
    line("Size:", format!("{} KiB", bytes.len() / 1024));
    line("Digest:", api::plugin::digest(&bytes));

    for definition in &manifest.resources {
        line("Resource:", format!("{} ({}, {})", definition.full_name(), definition.names.kind, definition.scope));
        definition.computed.iter().for_each(|computed| line("", format!("  {}", describe_computed(computed))));
        for version in &definition.versions {
            let hooks = version.hooks.iter().map(|hook| hook.as_str().to_owned());
            let hub = version.hooks_from.iter().filter(|hub| **hub != version.name);
            let hooks = hooks.chain(hub.map(|hub| format!("the rules of {hub}")));
            let subresources = version.subresources.custom.iter().map(|custom| format!("/{}", custom.name));
            let columns = version
                .additional_printer_columns
                .iter()
                .filter(|column| column.json_path.is_empty())
                .map(|column| format!("column {}", column.name));
            let fields = version.selectable_fields.iter().map(|field| format!("selector {}", field.label()));
            let stored = (version.storage && definition.computed.is_none()).then(|| "stored".into()).into_iter();
            let facts: Vec<String> = stored.chain(hooks).chain(subresources).chain(columns).chain(fields).collect();
            line("", format!("  {}  {}", version.name, facts.join(", ")));
        }
    }
    manifest.admission.iter().for_each(|rule| line("Admission:", rule.to_string()));
    manifest.controllers.iter().for_each(|controller| line("Controls:", format!("{} {controller}", controller.name)));
    manifest.indexes.iter().for_each(|index| line("Indexes:", format!("{} by {}", index.of, index.name)));
    for grant in &manifest.grants {
        let words = grant.in_words();
        line(if grant.only_reads() { "Reads:" } else { "May:" }, words.split_once(' ').unwrap_or_default().1.into());
    }
    manifest.roles.iter().for_each(|rule| line("Role:", format!("{} may {}", rule.role, rule.grant.describe())));
    manifest.config_schema["properties"].entries().iter().for_each(|(key, schema)| {
        line("Config:", format!("{key} ({}) {}", schema["type"].text(), schema["description"].text()))
    });
    Ok(())
}
