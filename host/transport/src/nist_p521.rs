//! ECDSA on the curve P-521, which Go has and `ring` lacks.

use std::sync::Arc;

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{DerSignature, VerifyingKey};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
    alg_id,
};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{Error, SignatureAlgorithm, SignatureScheme};

pub const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

/// A handshake uses only the first. OpenSSL signs certificates with SHA-256, whatever the curve.
pub static ALGORITHMS: [&dyn SignatureVerificationAlgorithm; 3] = [
    &Verification(alg_id::ECDSA_SHA512, &ring::digest::SHA512),
    &Verification(alg_id::ECDSA_SHA384, &ring::digest::SHA384),
    &Verification(alg_id::ECDSA_SHA256, &ring::digest::SHA256),
];

#[derive(Debug)]
struct Verification(AlgorithmIdentifier, &'static ring::digest::Algorithm);

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let digest = ring::digest::digest(self.1, message);
        let verify = |key: VerifyingKey| key.verify_prehash(digest.as_ref(), &DerSignature::from_bytes(signature)?);
        VerifyingKey::from_sec1_bytes(public_key).and_then(verify).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }
}

#[derive(Debug, Clone)]
struct Key(p521::ecdsa::SigningKey);

/// None if the key is of another type.
pub fn signing_key(der: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    Some(Arc::new(Key(p521::SecretKey::from_der(der.secret_der()).ok()?.into())))
}

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as Box<dyn Signer>)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ECDSA_P521, self.0.verifying_key().to_sec1_point(false)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: DerSignature = self.0.try_sign(message).map_err(|error| Error::General(error.to_string()))?;
        Ok(signature.as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}
