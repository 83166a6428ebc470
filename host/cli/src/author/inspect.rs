//! `plugin inspect`.

use std::path::Path;

use anyhow::{Context, Result};
use api::Json;
use api::manifest::Manifest;
use serde_json::Value;

use crate::terminal::{during, say};

/// A component's manifest under an empty config, checked as a server would check it, and its optional exports.
pub async fn describe(bytes: &[u8]) -> Result<(Manifest, Vec<&'static str>)> {
    let scratch = tempfile::tempdir()?;
    let (runtime, digest) = (runtime::Runtime::new(scratch.path().into())?, server::plugins::digest(bytes));
    let component = during("Compiling", runtime.compile(&digest, bytes)).await?;
    let manifest =
        runtime::Plugin::new("", component.clone(), &Value::Null, runtime::Limits::default()).manifest().await;
    Ok((manifest.map_err(anyhow::Error::msg)?, component.exports()))
}

pub async fn run(file: &Path) -> Result<()> {
    let bytes = std::fs::read(file).with_context(|| file.display().to_string())?;
    let (manifest, exports) = describe(&bytes).await.with_context(|| file.display().to_string())?;
    let line = |label: &str, text: String| say(format!("{label:11}{text}"));
    line("Name:", format!("{} {}", manifest.name, manifest.version));
    line("Size:", format!("{} KiB", bytes.len() / 1024));
    line("Digest:", server::plugins::digest(&bytes));
    line("Exports:", exports.join(", "));
    for definition in &manifest.resources {
        line("Resource:", format!("{} ({}, {})", definition.full_name(), definition.names.kind, definition.scope));
        for version in &definition.versions {
            let hooks = version.hooks.iter().map(|hook| serde_json::json!(hook).text().to_owned());
            let subresources = version.subresources.custom.iter().map(|custom| format!("/{}", custom.name));
            let facts: Vec<String> =
                version.storage.then(|| "stored".into()).into_iter().chain(hooks).chain(subresources).collect();
            line("", format!("  {}  {}", version.name, facts.join(", ")));
        }
    }
    manifest.admission.iter().for_each(|rule| line("Admission:", rule.to_string()));
    manifest.grants.iter().for_each(|grant| line("Reads:", grant.to_string()));
    manifest.config_schema["properties"].entries().iter().for_each(|(key, schema)| {
        line("Config:", format!("{key} ({}) {}", schema["type"].text(), schema["description"].text()))
    });
    Ok(())
}
