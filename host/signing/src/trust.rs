//! `--plugin-trust`: whose signatures count.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::{SetupError, files};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use sigstore_verify::crypto::VerificationKey;
use sigstore_verify::trust_root::TrustedRoot;
use sigstore_verify::types::{Bundle, DerPublicKey, Sha256Hash, SignatureContent, Statement};
use sigstore_verify::{Error, VerificationPolicy, Verifier};
use tokio::sync::watch;

use crate::Signature;
use crate::key::STATEMENT_TYPE;

const EMPTY_ROOT: &str = r#"{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;
const OTHER_CONTENT: &str = "its signature is for other content: it was changed after it was signed";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Policy {
    keys: Vec<NamedKey>,
    identities: Vec<NamedIdentity>,
    trusted_root: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NamedKey {
    #[serde(default)]
    name: String,
    pem: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NamedIdentity {
    issuer: String,
    subject: Option<String>,
    subject_reg_exp: Option<String>,
}

impl Policy {
    /// A file of PEM keys is a policy too.
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = String::from_utf8_lossy(bytes);
        let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        if first.is_none_or(|line| line.starts_with("-----BEGIN")) {
            return Ok(Self { keys: vec![NamedKey { name: String::new(), pem: text.into() }], ..Self::default() });
        }
        api::encoding::typed(&api::encoding::yaml::parse(bytes)?.value)
    }
}

impl NamedKey {
    /// Each key, with the signer that it stands for.
    fn read(&self) -> Result<Vec<(String, VerificationKey)>, String> {
        let read = |block: pem::Pem| {
            if block.tag() != "PUBLIC KEY" {
                return Err(format!("it holds a {}, and only public keys belong here", block.tag()));
            }
            let signer = format!("key {} {}", self.name, api::plugin::digest(block.contents())).replace("  ", " ");
            let key = VerificationKey::from_spki(&DerPublicKey::new(block.into_contents()));
            Ok((signer, key.map_err(|error| format!("a key cannot be used: {error}"))?))
        };
        let keys = crate::pem_blocks(self.pem.as_bytes())?.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() {
            Err("expected a key that begins with -----BEGIN PUBLIC KEY-----".into())
        } else {
            Ok(keys)
        }
    }
}

impl NamedIdentity {
    /// The issuer, and a pattern that the whole subject must match.
    fn read(self) -> Result<(String, Regex), String> {
        let pattern = match (self.subject, self.subject_reg_exp) {
            (Some(subject), None) => regex::escape(&subject),
            // Alone first, so that a stray parenthesis cannot break out of the anchors.
            (None, Some(pattern)) => Regex::new(&pattern).map(|_| pattern).map_err(|error| error.to_string())?,
            _ => return Err("each of identities needs one of subject and subjectRegExp".into()),
        };
        Ok((self.issuer, Regex::new(&format!("^(?:{pattern})$")).map_err(|error| error.to_string())?))
    }
}

pub struct Trust {
    keys: Vec<(String, VerificationKey)>,
    identities: Vec<(String, Regex)>,
    verifier: Verifier,
}

impl Trust {
    /// Follows the file, and the trust root that it names.
    pub fn watch(path: &Path) -> Result<watch::Receiver<Arc<Self>>, SetupError> {
        let policy =
            Policy::parse(&files::read(path)?).map_err(|problem| SetupError::about(path.display(), problem))?;
        let Some(name) = policy.trusted_root else {
            return files::watched([path], |[policy]| Self::parse(policy, None));
        };
        let root = path.parent().unwrap_or(path).join(&name);
        files::watched([path, &root], move |[policy, root]| Self::parse(policy, Some((&name, root))))
    }

    fn parse(policy: &[u8], root: Option<(&Path, &[u8])>) -> Result<Self, String> {
        let Policy { keys, identities, trusted_root } = Policy::parse(policy)?;
        let root = match (trusted_root, root) {
            (None, _) if identities.is_empty() => EMPTY_ROOT.into(),
            (None, _) => return Err("identities need a trustedRoot".into()),
            (Some(wanted), Some((name, bytes))) if wanted == name => String::from_utf8_lossy(bytes),
            (Some(_), _) => return Err("trustedRoot names another file than at the start: restart the server".into()),
        };
        if keys.is_empty() && identities.is_empty() {
            return Err("it has no keys and no identities, so no plugin could run".into());
        }
        let unusable = |error: &dyn std::fmt::Display| format!("the trustedRoot cannot be used: {error}");
        let root = TrustedRoot::from_json(&root).map_err(|error| unusable(&error))?;
        Ok(Self {
            keys: keys.iter().map(NamedKey::read).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect(),
            identities: identities.into_iter().map(NamedIdentity::read).collect::<Result<_, _>>()?,
            verifier: Verifier::new(&root).map_err(|error| unusable(&error))?,
        })
    }

    /// Who signed the component with this digest, or why none of its signatures counts.
    pub fn signer(&self, digest: &str, signatures: &[Signature]) -> Result<String, String> {
        let mut reasons = Vec::new();
        for signature in signatures {
            match self.verify(digest, signature) {
                Ok(signer) => return Ok(signer),
                Err(reason) if reasons.contains(&reason) => {}
                Err(reason) => reasons.push(reason),
            }
        }
        Err(if reasons.is_empty() { "it is not signed".into() } else { reasons.join("; ") })
    }

    fn verify(&self, digest: &str, signature: &Signature) -> Result<String, String> {
        if !signature.is_approval() {
            return Err("it has an attestation, which is not a signature".into());
        }
        let subject = signature.subject(digest).ok_or(OTHER_CONTENT)?;
        let subject = Sha256Hash::from_hex(subject.trim_start_matches("sha256:")).map_err(|error| error.to_string())?;
        match signature.bundle["verificationMaterial"].get("publicKey") {
            Some(_) => self.verify_by_key(subject, &signature.bundle),
            None => self.verify_by_identity(subject, &signature.bundle),
        }
    }

    /// A key is trusted for as long as it is listed, so when it signed does not matter. [`Verifier`] would insist on a
    /// log entry or a timestamp, which a key that is used offline cannot get.
    fn verify_by_key(&self, subject: Sha256Hash, bundle: &Value) -> Result<String, String> {
        let content = read_bundle(bundle)?.content;
        let is_about_it = match &content {
            SignatureContent::DsseEnvelope(envelope) => {
                let statement = serde_json::from_slice::<Statement>(envelope.payload.as_bytes());
                envelope.payload_type == STATEMENT_TYPE && statement.is_ok_and(|own| own.matches_sha256(&subject))
            }
            SignatureContent::MessageSignature(message) => {
                message.message_digest.as_ref().is_none_or(|own| own.digest.as_bytes() == subject.as_bytes())
            }
            _ => return Err("its bundle is of a kind that this server does not know".into()),
        };
        let has_signed = |key: &VerificationKey| match &content {
            SignatureContent::DsseEnvelope(envelope) => key.verify(envelope.pae(), &envelope.signature.sig).is_ok(),
            SignatureContent::MessageSignature(message) => {
                key.verify_prehashed(subject.as_bytes(), &message.signature).is_ok()
            }
            _ => false,
        };
        match self.keys.iter().find(|(_, key)| has_signed(key)) {
            _ if !is_about_it => Err(OTHER_CONTENT.into()),
            Some((signer, _)) => Ok(signer.clone()),
            None => Err("it was not signed by any key in --plugin-trust".into()),
        }
    }

    fn verify_by_identity(&self, subject: Sha256Hash, bundle: &Value) -> Result<String, String> {
        if self.identities.is_empty() {
            return Err("its signature is keyless, and --plugin-trust lists no identities".into());
        }
        let verified = self
            .verifier
            .verify(subject, &read_bundle(bundle)?, &VerificationPolicy::any_identity())
            .map_err(explain)?;
        let name = verified.identity().map_or("", |identity| identity.as_str());
        let issuer = verified.issuer().unwrap_or_default();
        let signer = format!("{name} ({issuer})");
        if self.identities.iter().any(|(trusted, subject)| trusted == issuer && subject.is_match(name)) {
            Ok(signer)
        } else {
            Err(format!("it was signed by {signer}, who is not in --plugin-trust"))
        }
    }
}

fn read_bundle(bundle: &Value) -> Result<Bundle, String> {
    Bundle::from_json(&bundle.to_string()).map_err(|error| format!("its bundle cannot be read: {error}"))
}

fn explain(error: Error) -> String {
    match error {
        Error::ArtifactMismatch { .. } => OTHER_CONTENT.into(),
        other => format!("its signature does not verify: {other}"),
    }
}

#[cfg(test)]
mod tests;
