//! A `Plugin`'s `spec`.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{HostPort, is_default};
use crate::limits::{CHUNK_BYTES, COMPONENT_BYTES};
use crate::manifest::Grant;
use crate::selector::LabelSelector;
use crate::{FieldErrors, names};

const DEFAULT_TIMEOUT_MILLISECONDS: u32 = 2000;
const DEFAULT_HTTP_TIMEOUT_MILLISECONDS: u32 = 10_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub source: Source,
    #[serde(skip_serializing_if = "is_default")]
    pub digest: String,
    #[serde(skip_serializing_if = "is_default")]
    pub config: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub grants: Vec<Grant>,
    /// `HOST:PORT` pairs.
    #[serde(skip_serializing_if = "is_default")]
    pub allowed_hosts: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub host_secrets: Vec<HostSecret>,
    #[serde(skip_serializing_if = "is_default")]
    pub allow_reserved_groups: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub controllers: ControllerSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Limits,
    #[serde(skip_serializing_if = "is_default")]
    pub admission: AdmissionSettings,
    /// By `plural.group`.
    #[serde(skip_serializing_if = "is_default")]
    pub storage_versions: BTreeMap<String, String>,
    /// A digest that may be served although stored objects fail its check.
    #[serde(skip_serializing_if = "is_default")]
    pub force: String,
    /// It may take the place of CRDs of the same names.
    #[serde(skip_serializing_if = "is_default")]
    pub adopt: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
}

/// Which requests for a plugin's resources must wait, while its objects are handed back to CRDs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    /// Gets wait too, so that no garbage collector can conclude from a new uid that an owner has gone.
    Writes,
    /// Watches end with 410, so that no client takes one of this server's resource versions to the cluster.
    All,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    #[serde(skip_serializing_if = "is_default")]
    pub url: String,
    #[serde(skip_serializing_if = "is_default")]
    pub pull_secret: Option<SecretReference>,
    #[serde(skip_serializing_if = "is_default")]
    pub chunks: Vec<String>,
    /// The chunk that holds the component's signatures.
    #[serde(skip_serializing_if = "is_default")]
    pub signatures: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretReference {
    pub namespace: String,
    pub name: String,
}

/// Credentials that the server adds to the plugin's requests to one allowed host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HostSecret {
    pub host: String,
    pub secret: SecretReference,
    #[serde(rename = "allowHTTP", skip_serializing_if = "is_default")]
    pub allow_http: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_milliseconds: Option<u32>,
    #[serde(rename = "memoryMiB")]
    #[serde(skip_serializing_if = "is_default")]
    pub memory_mib: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub http_timeout_milliseconds: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControllerSettings {
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
}

/// How the operator narrows and tunes the plugin's admission rules.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionSettings {
    #[serde(skip_serializing_if = "is_default")]
    pub order: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub failure_policy: Option<FailurePolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub monitor: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_selector: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub object_selector: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FailurePolicy {
    Fail,
    Ignore,
    /// Kept so that validation can name it.
    #[serde(untagged)]
    Unsupported(String),
}

impl Limits {
    /// How long one hook may run.
    pub fn timeout(&self) -> std::time::Duration {
        std::time::Duration::from_millis(self.timeout_milliseconds.unwrap_or(DEFAULT_TIMEOUT_MILLISECONDS).into())
    }

    /// How long one request through `http` may take, with its whole response.
    pub fn http_timeout(&self) -> std::time::Duration {
        let milliseconds = self.http_timeout_milliseconds.unwrap_or(DEFAULT_HTTP_TIMEOUT_MILLISECONDS);
        std::time::Duration::from_millis(milliseconds.into())
    }
}

impl AdmissionSettings {
    /// Whether a write goes ahead when the plugin breaks or is not running.
    pub fn fails_open(&self) -> bool {
        self.monitor || self.failure_policy == Some(FailurePolicy::Ignore)
    }
}

fn is_hash(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl PluginSpec {
    pub fn read(source: &Value) -> Result<Self, String> {
        crate::encoding::typed(source).map_err(|problem| format!("spec.{problem}"))
    }

    fn validate_host_secrets(&self, errors: &mut FieldErrors) {
        let allowed: HashSet<HostPort> = self.allowed_hosts.iter().filter_map(|host| HostPort::parse(host)).collect();
        let mut seen = HashSet::new();
        for (index, HostSecret { host, secret, .. }) in self.host_secrets.iter().enumerate() {
            let path = format!("spec.hostSecrets[{index}]");
            match HostPort::parse(host).filter(|own| allowed.contains(own)).map(|own| seen.insert(own)) {
                None => {
                    errors.invalid(format!("{path}.host"), host.as_str(), "must be in spec.allowedHosts (--allow-host)")
                }
                Some(false) => errors.duplicate(format!("{path}.host"), host.as_str()),
                Some(true) => {}
            }
            errors.check_required(format!("{path}.secret.namespace"), &secret.namespace, names::dns_label);
            errors.check_required(format!("{path}.secret.name"), &secret.name, names::dns_subdomain);
        }
    }

    pub fn validate(&self, errors: &mut FieldErrors) {
        let Source { url, chunks, signatures, .. } = &self.source;
        if !signatures.is_empty() && !is_hash(signatures) {
            errors.invalid("spec.source.signatures", signatures.as_str(), "must be a SHA-256 hash in hex");
        }
        match (self.digest.as_str(), url.as_str()) {
            ("", "") => errors.required("spec.digest", "unless spec.source.url is given"),
            ("", _) => {}
            (digest, _) if !digest.strip_prefix("sha256:").is_some_and(is_hash) => {
                errors.invalid("spec.digest", digest, "must be sha256: and 64 lower-case hex digits")
            }
            _ => {}
        }
        if !url.is_empty() && (!(url.starts_with("https://") || url.starts_with("oci://")) || !chunks.is_empty()) {
            errors.invalid("spec.source.url", url.as_str(), "must start with https:// or oci://, and not be given with chunks; `wasm-apiserver plugin install FILE` uploads a local file");
        }
        if chunks.len() > COMPONENT_BYTES / CHUNK_BYTES || !chunks.iter().all(|chunk| is_hash(chunk)) {
            errors.invalid(
                "spec.source.chunks",
                chunks.len(),
                format!("must be at most {} SHA-256 hashes in hex", COMPONENT_BYTES / CHUNK_BYTES),
            );
        }
        if !self.config.is_null() && !self.config.is_object() {
            errors.invalid("spec.config", self.config.clone(), "must be an object");
        }
        for (key, value, most) in [
            ("timeoutMilliseconds", self.limits.timeout_milliseconds, 60_000),
            ("memoryMiB", self.limits.memory_mib, 2048),
            ("httpTimeoutMilliseconds", self.limits.http_timeout_milliseconds, 240_000),
        ] {
            if value > Some(most) {
                errors.invalid(format!("spec.limits.{key}"), value, format!("must be at most {most}"));
            }
        }
        for (index, grant) in self.grants.iter().enumerate() {
            grant.validate(&format!("spec.grants[{index}]"), errors);
        }
        for (index, host) in self.allowed_hosts.iter().enumerate().filter(|(_, host)| HostPort::parse(host).is_none()) {
            let why = "must be HOST:PORT, such as api.example.com:443";
            errors.invalid(format!("spec.allowedHosts[{index}]"), host.as_str(), why);
        }
        self.validate_host_secrets(errors);
        if let Some(FailurePolicy::Unsupported(policy)) = &self.admission.failure_policy {
            errors.unsupported("spec.admission.failurePolicy", policy.as_str(), &["Fail", "Ignore"]);
        }
        LabelSelector::validate_object("spec.admission.namespaceSelector", &self.admission.namespace_selector, errors);
        LabelSelector::validate_object("spec.admission.objectSelector", &self.admission.object_selector, errors);
    }
}
