//! The flags of `install` that change a plugin's settings. What they do not name stays as it was.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use api::Json;
use api::object::assign;
use api::plugin::{HostSecret, SecretReference};
use clap::Args;
use serde_json::{Value, json};

#[derive(Args)]
pub struct Settings {
    /// Set one key of the plugin's config. Dots go into nested objects
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Replace the plugin's config with this YAML or JSON file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Report what the plugin's admission and controllers would do, and change nothing. --monitor=false ends that
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    monitor: Option<bool>,
    /// Let it send HTTP requests to this host, besides those that are allowed already
    #[arg(long, value_name = "HOST:PORT")]
    allow_host: Vec<String>,
    /// Allow a host, and have the server add a Secret's token or certificates to requests to it. Write http://HOST:PORT
    /// to let the token go without TLS
    #[arg(long, value_name = "HOST:PORT=NAMESPACE/NAME")]
    host_secret: Vec<String>,
    /// Let it add resources to the core group, and to the other groups that Kubernetes has for itself
    #[arg(long)]
    allow_reserved_groups: bool,
}

fn read_host_secret(text: &str) -> Result<HostSecret> {
    let parts = text.split_once('=').and_then(|(host, secret)| Some((host.trim(), secret.split_once('/')?)));
    let (host, (namespace, name)) =
        parts.with_context(|| format!("--host-secret {text:?} is not HOST:PORT=NAMESPACE/NAME"))?;
    Ok(HostSecret {
        host: host.trim_start_matches("http://").trim_start_matches("https://").into(),
        secret: SecretReference { namespace: namespace.trim().into(), name: name.trim().into() },
        allow_http: host.starts_with("http://"),
    })
}

impl Settings {
    /// A `--set` value is read as YAML, unless the plugin's schema says that it is a string.
    pub fn apply(&self, spec: &mut Value, config_schema: &Value) -> Result<()> {
        if let Some(path) = &self.config {
            spec.set("config", crate::files::read_yaml(path)?);
        }
        for setting in &self.set {
            let Some((key, text)) = setting.split_once('=').filter(|(key, _)| !key.trim().is_empty()) else {
                bail!("--set {setting:?} is not KEY=VALUE")
            };
            let schema = key.trim().split('.').fold(config_schema, |outer, step| {
                outer["properties"].get(step).unwrap_or(&outer["additionalProperties"])
            });
            let is_string = schema["type"] == "string";
            let typed = api::encoding::yaml::parse(text.as_bytes())
                .ok()
                .map(|parsed| parsed.value)
                .filter(|value| !is_string && !value.is_null());
            assign(spec.at("config"), key.trim(), typed.unwrap_or(json!(text)));
        }
        let secrets = self.host_secret.iter().map(|text| read_host_secret(text)).collect::<Result<Vec<_>>>()?;
        for secret in &secrets {
            let others = spec["hostSecrets"].items().iter().filter(|other| other["host"] != secret.host).cloned();
            spec.set("hostSecrets", others.chain([json!(secret)]).collect::<Value>());
        }
        for host in self.allow_host.iter().chain(secrets.iter().map(|own| &own.host)).map(|host| host.trim()) {
            let others = spec["allowedHosts"].texts().filter(|other| *other != host);
            spec.set("allowedHosts", others.chain([host]).collect::<Value>());
        }
        if self.allow_reserved_groups {
            spec.set("allowReservedGroups", true);
        }
        if let Some(monitor) = self.monitor {
            spec.at("admission").set("monitor", monitor);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_a_string_wherever_the_schema_says_so() {
        let text = json!({"type": "string"});
        let schema = json!({"properties": {"name": text, "env": {"additionalProperties": text}}});
        let set = ["name=1", "env.PORT=80", "other.size=2"].map(String::from).into();
        let mut spec = json!({});
        Settings {
            allow_reserved_groups: false,
            set,
            config: None,
            monitor: None,
            allow_host: Vec::new(),
            host_secret: Vec::new(),
        }
        .apply(&mut spec, &schema)
        .unwrap();
        assert_eq!(spec["config"], json!({"name": "1", "env": {"PORT": "80"}, "other": {"size": 2}}));
    }
}
