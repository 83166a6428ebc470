//! The files that an author writes, as opposed to those that tools do.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Folders that tools write into, besides the hidden ones.
const GENERATED: [&str; 4] = ["target", "node_modules", "__pycache__", "venv"];

/// Each file, and when it was last changed.
pub type Stamps = Vec<(PathBuf, Option<SystemTime>)>;

pub fn stamp(path: PathBuf) -> (PathBuf, Option<SystemTime>) {
    let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
    (path, modified)
}

pub fn stamps(dir: &Path) -> Stamps {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_server_data = path.join("admin.kubeconfig").exists();
        if name.starts_with('.') || name.ends_with(".wasm") || GENERATED.contains(&name.as_str()) || is_server_data {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(stamps(&path))
        } else {
            found.push(stamp(path))
        }
    }
    found.sort();
    found
}
