//! A Sigstore bundle, with what ties it to a component.

use std::path::{Path, PathBuf};

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use config::SetupError;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::artifact::LAYER_TYPE;

pub const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
/// What `cosign sign` says. A statement with any other predicate, such as a scan's report, is no signature.
pub const IMAGE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// A keyless bundle has about 10 KiB.
pub const BUNDLE_BYTES: usize = 48 << 10;
/// For one component.
pub const MAX_SIGNATURES: usize = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub bundle: Value,
    /// If it signs an OCI index or manifest: that, and each document on the way to the component, byte for byte.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<String>,
}

/// Where the signature of a component's file is kept.
pub fn bundle_path(component: &Path) -> PathBuf {
    component.with_added_extension("sigstore.json")
}

impl Signature {
    pub fn parse(bundle: &[u8], manifests: Vec<String>) -> Result<Self, String> {
        if bundle.len() > BUNDLE_BYTES {
            return Err(format!("a bundle may have at most {BUNDLE_BYTES} bytes"));
        }
        let bundle: Value = serde_json::from_slice(bundle).map_err(|error| format!("it is not JSON: {error}"))?;
        if !bundle["mediaType"].text().starts_with("application/vnd.dev.sigstore.bundle") {
            return Err("it is not a Sigstore bundle: sign with `plugin sign`, or with cosign 3".into());
        }
        Ok(Self { bundle, manifests })
    }

    /// The signature beside a component's file, if there is one.
    pub fn beside(component: &Path) -> Result<Option<Self>, SetupError> {
        let path = bundle_path(component);
        let read = || {
            Self::parse(&config::files::read(&path)?, Vec::new())
                .map_err(|problem| SetupError::about(path.display(), problem))
        };
        path.exists().then(read).transpose()
    }

    /// False for an attestation.
    pub fn is_approval(&self) -> bool {
        let Some(envelope) = self.bundle.get("dsseEnvelope") else { return true };
        let payload = BASE64_STANDARD.decode(envelope["payload"].text()).unwrap_or_default();
        serde_json::from_slice::<Value>(&payload).is_ok_and(|statement| statement["predicateType"] == IMAGE_PREDICATE)
    }

    /// The digest that the bundle must sign, to stand for the component. None if the manifests lead elsewhere.
    pub(crate) fn subject(&self, component: &str) -> Option<String> {
        let mut inner = component.to_owned();
        for (depth, text) in self.manifests.iter().rev().enumerate() {
            let document: Value = serde_json::from_str(text).ok()?;
            let is_inner = |entry: &Value| entry["digest"] == inner;
            let leads_there = match depth {
                0 => document["layers"].items().iter().find(|own| own["mediaType"] == LAYER_TYPE).is_some_and(is_inner),
                _ => document["manifests"].items().iter().any(is_inner),
            };
            inner = leads_there.then(|| api::plugin::digest(text.as_bytes()))?;
        }
        Some(inner)
    }
}
