//! `plugin build`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use api::manifest::Manifest;

use super::language::Language;
use crate::terminal::{complain, say};

/// The component of the plugin in `dir`, checked as a server would check it.
pub async fn component(dir: &Path) -> Result<(Vec<u8>, Manifest)> {
    let (bytes, manifest) = Language::of(dir)?.build(std::path::absolute(dir)?).await?;
    if !manifest.mistakes.is_empty() {
        bail!(
            "the plugin would refuse good objects, or ignore a part of its schema:\n  {}",
            manifest.mistakes.join("\n  ")
        );
    }
    let warnings = manifest.schema_warnings().chain(manifest.loopholes(std::iter::empty())).chain(misnamed(&manifest));
    warnings.for_each(|warning| complain(format!("warning: {warning}")));
    Ok((bytes, manifest))
}

/// Resources that controllers name in one of the plugin's own groups, and that it does not serve.
fn misnamed(manifest: &Manifest) -> impl Iterator<Item = String> {
    let named = manifest.controllers.iter().flat_map(|own| own.owns.iter().chain([&own.subject]));
    let in_own_group = named.filter(|own| manifest.resources.iter().any(|resource| resource.group == own.group));
    in_own_group
        .filter(|own| !api::definition::is_reserved_group(&own.group))
        .filter(|own| !manifest.serves(&own.group, &own.resource))
        .map(|own| format!("a controller needs {own}, which this plugin does not serve: is that its plural name?"))
}

pub async fn run(dir: &Path, output: Option<PathBuf>) -> Result<()> {
    let (bytes, manifest) = component(dir).await?;
    let output = output.unwrap_or_else(|| dir.join(format!("{}.wasm", manifest.name)));
    crate::files::write(&output, &bytes)?;
    say(format!("Built {} ({} KiB).", output.display(), bytes.len() / 1024));
    Ok(())
}
