//! A `Plugin`'s `spec`.

use std::collections::BTreeMap;
use std::time::Duration;

use api::FieldErrors;
use api::limits::{CHUNK_BYTES, COMPONENT_BYTES, MIB};
use api::manifest::Grant;
use api::selector::LabelSelector;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub source: Source,
    pub digest: String,
    pub config: Value,
    pub grants: Vec<Grant>,
    limits: Limits,
    pub admission: Admission,
    pub storage_versions: BTreeMap<String, String>,
    pub force: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    pub url: String,
    pub pull_secret: Option<SecretReference>,
    pub chunks: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct SecretReference {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limits {
    timeout_milliseconds: Option<u32>,
    #[serde(rename = "memoryMiB")]
    memory_mib: Option<u32>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Admission {
    pub order: i64,
    pub failure_policy: String,
    pub monitor: bool,
    pub namespace_selector: Value,
    pub object_selector: Value,
}

pub fn is_hash(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Spec {
    pub fn read(source: &Value) -> Result<Self, String> {
        api::encoding::typed(source).map_err(|problem| format!("spec.{problem}"))
    }

    pub fn limits(&self) -> runtime::Limits {
        let default = runtime::Limits::default();
        runtime::Limits {
            time: self.limits.timeout_milliseconds.map_or(default.time, |millis| Duration::from_millis(millis.into())),
            memory: self.limits.memory_mib.map_or(default.memory, |mib| mib as usize * MIB),
        }
    }

    pub fn validate(&self, errors: &mut FieldErrors) {
        let Source { url, chunks, .. } = &self.source;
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
        ] {
            if value > Some(most) {
                errors.invalid(format!("spec.limits.{key}"), value, format!("must be at most {most}"));
            }
        }
        if !self.admission.failure_policy.is_empty() {
            errors.one_of("spec.admission.failurePolicy", &self.admission.failure_policy, &["Fail", "Ignore"]);
        }
        LabelSelector::validate_object("spec.admission.namespaceSelector", &self.admission.namespace_selector, errors);
        LabelSelector::validate_object("spec.admission.objectSelector", &self.admission.object_selector, errors);
    }
}
