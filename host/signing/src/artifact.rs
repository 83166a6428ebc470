//! A component as an OCI artifact, in the CNCF's Wasm layout.
//!
//! The same component always gives the same manifest. So a signature that is made from the file can cover the manifest
//! too, and needs no key when it is pushed.

use serde_json::{Value, json};

pub const LAYER_TYPE: &str = "application/wasm";
pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";

pub struct Artifact {
    pub config: String,
    pub manifest: String,
}

/// How one OCI document refers to another.
pub fn descriptor(media_type: &str, bytes: &[u8]) -> Value {
    json!({ "mediaType": media_type, "digest": api::plugin::digest(bytes), "size": bytes.len() })
}

impl Artifact {
    pub fn of(component: &[u8]) -> Self {
        let layer = descriptor(LAYER_TYPE, component);
        let config = json!({
            "architecture": "wasm", "os": "wasip2", "created": "1970-01-01T00:00:00Z", "layerDigests": [layer["digest"]],
        });
        let config = config.to_string();
        let manifest = json!({
            "schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": descriptor(CONFIG_TYPE, config.as_bytes()), "layers": [layer],
        });
        Self { config, manifest: manifest.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Signatures that earlier releases made name this digest.
    #[test]
    fn the_manifest_of_a_component_never_changes() {
        assert_eq!(
            api::sha256(Artifact::of(b"component").manifest.as_bytes()),
            "d5e6e98befaa89b2c30b52cf615d927e128e553e7f7db54c869f1ae63756f486"
        );
    }
}
