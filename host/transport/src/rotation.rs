//! The files of the server's CAs, and how they are replaced without an outage.
//!
//! A rotation gives each CA a successor. Until it is finished, both are trusted, so clients can be given new
//! credentials at leisure.

use std::path::{Path, PathBuf};

use api::Json;
use config::{SetupError, files};
use serde_json::{Value, json};

use crate::authority::generate_key;

pub const SERVING_CA: &str = "serving-ca";
pub const CLIENT_CA: &str = "client-ca";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RotationStep {
    Start,
    Finish,
}

pub fn successor(authority: &str) -> String {
    format!("{authority}.next")
}

/// The CAs come before their successors, so that a crash while they are written loses no key.
fn authorities() -> impl Iterator<Item = String> {
    let both = [SERVING_CA, CLIENT_CA].into_iter();
    both.clone().map(String::from).chain(both.map(successor))
}

/// The certificates and keys, by file name.
pub fn read_all(dir: &Path) -> Result<Value, SetupError> {
    let mut all = json!({});
    for name in authorities().flat_map(|authority| ["crt", "key"].map(|end| format!("{authority}.{end}"))) {
        if dir.join(&name).exists() {
            all.set(&name, String::from_utf8_lossy(&files::read(&dir.join(&name))?));
        }
    }
    Ok(all)
}

/// Makes the files be `wanted`. Returns whether any key has changed.
pub fn write_all(dir: &Path, wanted: &Value) -> Result<bool, SetupError> {
    let present = read_all(dir)?;
    let mut has_changed = false;
    for names in authorities().map(|authority| ["crt", "key"].map(|end| format!("{authority}.{end}"))) {
        // Only the keys are compared: a certificate that was renewed with the same key is as good as the other.
        if present[&names[1]] == wanted[&names[1]] {
            continue;
        }
        has_changed = true;
        // The key is written last, so that after a crash on the way, this is done again.
        for name in &names {
            let path = dir.join(name);
            match wanted[name].as_str() {
                Some(contents) => files::write_private(&path, contents)?,
                None if present[name].is_null() => {}
                None => std::fs::remove_file(&path).map_err(|error| SetupError::about(path.display(), error))?,
            }
        }
    }
    Ok(has_changed)
}

/// Copies `found` into a new folder of `dir` if it has a key that `wanted` lacks, and returns that folder.
pub fn keep_displaced(dir: &Path, found: &Value, wanted: &Value) -> Result<Option<PathBuf>, SetupError> {
    let is_wanted = |contents| wanted.entries().values().any(|own| own == contents);
    if found.entries().iter().all(|(name, contents)| !name.ends_with(".key") || is_wanted(contents)) {
        return Ok(None);
    }
    let folder = dir.join(format!("replaced-cas-{}", &api::sha256(found.to_string().as_bytes())[..8]));
    std::fs::create_dir_all(&folder).map_err(|error| SetupError::about(folder.display(), error))?;
    found
        .entries()
        .iter()
        .try_for_each(|(name, contents)| files::write_private(&folder.join(name), contents.text()))?;
    Ok(Some(folder))
}

impl RotationStep {
    /// Changes what [`read_all`] gave. A step that has been taken changes nothing. Each server makes the certificates
    /// that are then missing.
    pub fn apply(self, all: &mut Value) {
        for authority in [SERVING_CA, CLIENT_CA] {
            let next = successor(authority);
            match self {
                Self::Start => {
                    all.set_default(&format!("{next}.key"), generate_key().ok().map(|key| key.serialize_pem()))
                }
                Self::Finish if all[format!("{next}.key")].is_null() => {}
                Self::Finish => {
                    for end in ["crt", "key"] {
                        let contents = all.unset(&format!("{next}.{end}"));
                        all.set(&format!("{authority}.{end}"), contents);
                    }
                }
            }
        }
    }
}
