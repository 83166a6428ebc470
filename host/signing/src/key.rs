//! Private keys, and the bundles that they make.

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use crypto_secretbox::XSalsa20Poly1305;
use crypto_secretbox::aead::{Aead, KeyInit};
use serde_json::{Value, json};
use sigstore_verify::crypto::{KeyPair, sha256};

use crate::artifact::Artifact;
use crate::{BUNDLE_TYPE, IMAGE_PREDICATE};

pub const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
/// cosign's strongest setting takes 128 MiB. A file that asks for much more is damaged.
const MAX_SCRYPT_BYTES: u64 = 1 << 30;

pub struct SigningKey(KeyPair);

/// Opens what `cosign generate-key-pair` writes: PKCS #8 in a NaCl secretbox, whose key comes from scrypt.
fn decrypt(contents: &[u8], password: &str) -> Result<Vec<u8>, String> {
    let damaged = || "the encrypted key is damaged".to_owned();
    let sealed: Value = serde_json::from_slice(contents).map_err(|_| damaged())?;
    let bytes = |value: &Value| BASE64_STANDARD.decode(value.text()).map_err(|_| damaged());
    let [n, r, p] = ["N", "r", "p"].map(|key| sealed["kdf"]["params"][key].as_u64().unwrap_or_default());
    if !n.is_power_of_two() || [n, r, p].into_iter().fold(128, u64::saturating_mul) > MAX_SCRYPT_BYTES {
        return Err(damaged());
    }
    let mut key = [0; 32];
    let cost = scrypt::Params::new(n.ilog2() as u8, r as u32, p as u32, key.len()).map_err(|_| damaged())?;
    scrypt::scrypt(password.as_bytes(), &bytes(&sealed["kdf"]["salt"])?, &cost, &mut key).map_err(|_| damaged())?;
    let nonce: [u8; 24] = bytes(&sealed["cipher"]["nonce"])?.try_into().map_err(|_| damaged())?;
    XSalsa20Poly1305::new(&key.into())
        .decrypt(&nonce.into(), bytes(&sealed["ciphertext"])?.as_slice())
        .map_err(|_| "the password is wrong".into())
}

impl SigningKey {
    /// Reads cosign's key, for which it asks for the password, or a plain one in PKCS #8.
    pub fn parse(pem: &[u8], password: impl FnOnce() -> Result<String, String>) -> Result<Self, String> {
        let block = crate::pem_blocks(pem)?.into_iter().find(|block| block.tag().ends_with("PRIVATE KEY"));
        let block = block.ok_or("it holds no private key: make one with `cosign generate-key-pair`")?;
        let der = match block.tag() {
            "ENCRYPTED SIGSTORE PRIVATE KEY" | "ENCRYPTED COSIGN PRIVATE KEY" => {
                decrypt(block.contents(), &password()?)?
            }
            "PRIVATE KEY" => block.into_contents(),
            _ => return Err("convert this key with `openssl pkcs8 -topk8 -nocrypt`".into()),
        };
        KeyPair::from_pkcs8_der(&der).map(Self).map_err(|error| format!("the key cannot be used: {error}"))
    }

    fn public_key(&self) -> Result<Vec<u8>, String> {
        self.0.public_key_der().map(|key| key.as_bytes().into()).map_err(|error| error.to_string())
    }

    /// What a Plugin's status calls this key.
    pub fn fingerprint(&self) -> Result<String, String> {
        self.public_key().map(|key| api::plugin::digest(&key))
    }

    /// A bundle that covers both the file, and the manifest that `plugin push` gives it.
    pub fn sign(&self, component: &[u8]) -> Result<Value, String> {
        let manifest = Artifact::of(component).manifest;
        let subjects =
            [manifest.as_bytes(), component].map(|bytes| json!({ "digest": { "sha256": api::sha256(bytes) } }));
        let statement = json!({
            "_type": "https://in-toto.io/Statement/v1", "subject": subjects, "predicateType": IMAGE_PREDICATE, "predicate": {},
        });
        let payload = statement.to_string();
        let signed = sigstore_verify::types::pae(STATEMENT_TYPE, payload.as_bytes());
        let signature = self.0.sign(&signed).map_err(|error| error.to_string())?;
        let hint = BASE64_STANDARD.encode(sha256(&self.public_key()?).as_bytes());
        Ok(json!({
            "mediaType": BUNDLE_TYPE,
            "verificationMaterial": { "publicKey": { "hint": hint } },
            "dsseEnvelope": {
                "payload": BASE64_STANDARD.encode(payload), "payloadType": STATEMENT_TYPE,
                "signatures": [{ "sig": BASE64_STANDARD.encode(signature.as_bytes()) }],
            },
        }))
    }
}
