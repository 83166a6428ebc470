//! Files that people give the commands, and files that the commands write for them.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

pub fn read_yaml(path: &Path) -> Result<Value> {
    let read =
        || api::encoding::yaml::parse(&std::fs::read(path)?).map(|parsed| parsed.value).map_err(anyhow::Error::msg);
    read().with_context(|| path.display().to_string())
}

/// Makes the folders on the way, and leaves alone a file that is right already.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    if std::fs::read(path).is_ok_and(|present| present == contents) {
        return Ok(());
    }
    path.parent()
        .map(std::fs::create_dir_all)
        .transpose()
        .and_then(|_| std::fs::write(path, contents))
        .with_context(|| path.display().to_string())
}
