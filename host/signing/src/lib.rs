//! Signs components, and verifies Sigstore bundles. Nothing here uses the network.

pub mod artifact;
mod key;
mod signature;
mod trust;

pub use self::key::SigningKey;
pub use self::signature::{BUNDLE_BYTES, BUNDLE_TYPE, IMAGE_PREDICATE, MAX_SIGNATURES, Signature, bundle_path};
pub use self::trust::Trust;

/// The blocks of a PEM file, which may be indented.
fn pem_blocks(bytes: &[u8]) -> Result<Vec<pem::Pem>, String> {
    let text: String = String::from_utf8_lossy(bytes).lines().flat_map(|line| [line.trim(), "\n"]).collect();
    pem::parse_many(text).map_err(|error| format!("it is not PEM: {error}"))
}
