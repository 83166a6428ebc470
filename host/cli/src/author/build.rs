//! `plugin build`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use api::manifest::Manifest;

use super::language::Language;
use crate::terminal::say;

/// The component of the plugin in `dir`, checked as a server would check it.
pub async fn component(dir: &Path) -> Result<(Vec<u8>, Manifest)> {
    let language = Language::of(dir)?;
    let dir = std::path::absolute(dir)?;
    let bytes = tokio::task::spawn_blocking(move || language.build(&dir)).await??;
    let manifest = super::inspect::describe(&bytes).await.context("the plugin would be refused")?;
    Ok((bytes, manifest))
}

pub async fn run(dir: &Path, output: Option<PathBuf>) -> Result<()> {
    let (bytes, manifest) = component(dir).await?;
    let output = output.unwrap_or_else(|| dir.join(format!("{}.wasm", manifest.name)));
    crate::files::write(&output, &bytes)?;
    say(format!("Built {} ({} KiB).", output.display(), bytes.len() / 1024));
    Ok(())
}
