//! `--runtime-config`.

use std::collections::HashMap;
use std::sync::Arc;

use config::SetupError;

/// Which group versions are on. The most specific setting wins, and all are on by default.
#[derive(Clone, Default)]
pub struct RuntimeConfig(Arc<HashMap<String, bool>>);

impl RuntimeConfig {
    pub fn parse(settings: &[String]) -> Result<Self, SetupError> {
        let parse = |setting: &String| {
            let (key, value) = setting.trim().split_once('=').unwrap_or((setting.trim(), "true"));
            let key = if matches!(key, "v1" | "/v1") { "api/v1" } else { key };
            match (key.matches('/').count(), value.parse()) {
                (1, Ok(is_on)) => Ok((key.to_owned(), is_on)),
                _ => Err(SetupError(format!(
                    "--runtime-config: {setting:?} is not GROUP/VERSION=true or GROUP/VERSION=false"
                ))),
            }
        };
        settings.iter().map(parse).collect::<Result<_, _>>().map(|settings| Self(Arc::new(settings)))
    }

    pub fn allows(&self, group: &str, version: &str) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let stage = ["alpha", "beta"].into_iter().find(|stage| version.contains(stage)).unwrap_or("ga");
        let keys = [
            format!("{}/{version}", if group.is_empty() { "api" } else { group }),
            format!("api/{stage}"),
            "api/all".into(),
        ];
        keys.iter().find_map(|key| self.0.get(key).copied()).unwrap_or(true)
    }
}
