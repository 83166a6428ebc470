//! A certificate authority of our own, kept in the data directory.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData, SigningKey,
};

use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::asn1::{BitString, ObjectIdentifier, Utf8StringRef};
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{Decode, Encode, EncodePem};

use config::{SetupError, files};

use crate::pem::parse_certificates;

const HOUR: Duration = Duration::from_secs(3600);
pub const YEAR: Duration = Duration::from_secs(365 * 86_400);
const ORGANIZATION: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.10");

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub pem: String,
}

/// A certificate and its key, in PEM.
pub type Issued = [String; 2];

/// rcgen's default is P-384, with which each handshake takes a millisecond longer.
pub fn generate_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn parameters(common_name: &str, life: Duration) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    // Backdated, for clients whose clocks are behind.
    parameters.not_before = (SystemTime::now() - HOUR).into();
    parameters.not_after = (SystemTime::now() + life).into();
    parameters
}

impl Authority {
    /// Reads `NAME.key` and `NAME.crt`, or makes them. A certificate near its end is signed again with the same key,
    /// so what it has issued stays valid.
    pub fn open(dir: &Path, name: &str) -> Result<Self, SetupError> {
        let key_path = dir.join(format!("{name}.key"));
        let certificate_path = dir.join(format!("{name}.crt"));
        let about = |error: rcgen::Error| SetupError::about(key_path.display(), error);
        if !key_path.exists() {
            drop(std::fs::remove_file(&certificate_path));
            files::write_private(&key_path, &generate_key().map_err(about)?.serialize_pem())?;
        }
        let key = KeyPair::from_pem(&String::from_utf8_lossy(&files::read(&key_path)?)).map_err(about)?;
        // A successor already has the subject that it will go by, since what it issues names that.
        let subject = format!("wasm-apiserver {}", name.split('.').next().unwrap_or(name));
        let mut own = parameters(&subject, 10 * YEAR);
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let mut pem = std::fs::read_to_string(&certificate_path).unwrap_or_default();
        if !parse_certificates(pem.as_bytes()).is_ok_and(|chain| is_current(&chain[0], &key)) {
            pem = own.self_signed(&key).map_err(about)?.pem();
            files::write_private(&certificate_path, &pem)?;
        }
        Ok(Self { issuer: Issuer::new(own, key), pem })
    }

    /// None if it has no key there.
    pub fn open_existing(dir: &Path, name: &str) -> Result<Option<Self>, SetupError> {
        dir.join(format!("{name}.key")).exists().then(|| Self::open(dir, name)).transpose()
    }

    pub fn issue_serving(&self, names: &[String]) -> Result<Issued, SetupError> {
        let mut leaf = parameters("wasm-apiserver", YEAR);
        leaf.subject_alt_names =
            CertificateParams::new(names).map_err(|error| SetupError::about("--tls-san", error))?.subject_alt_names;
        self.issue(leaf, ExtendedKeyUsagePurpose::ServerAuth, &[])
    }

    pub fn issue_client(&self, user: &str, groups: &[&str], life: Duration) -> Result<Issued, SetupError> {
        self.issue(parameters(user, life), ExtendedKeyUsagePurpose::ClientAuth, groups)
    }

    fn issue(
        &self,
        mut leaf: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
        groups: &[&str],
    ) -> Result<Issued, SetupError> {
        leaf.extended_key_usages = vec![purpose];
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.use_authority_key_identifier_extension = true;
        let issue = || -> Result<Issued, Box<dyn std::error::Error>> {
            let key = generate_key()?;
            // rcgen has room for one organization, and each group is one. So they are added here, and it is signed again.
            let mut certificate = x509_cert::Certificate::from_der(leaf.signed_by(&key, &self.issuer)?.der())?;
            for group in groups {
                let attribute = AttributeTypeAndValue { oid: ORGANIZATION, value: Utf8StringRef::new(group)?.into() };
                certificate.tbs_certificate.subject.0.push(vec![attribute].try_into()?);
            }
            certificate.signature =
                BitString::from_bytes(&self.issuer.key().sign(&certificate.tbs_certificate.to_der()?)?)?;
            Ok([certificate.to_pem(LineEnding::LF)?, key.serialize_pem()])
        };
        issue().map_err(|error| SetupError::about("cannot make a certificate", error))
    }
}

/// Whether a CA's certificate is for this key, and outlives what it would issue.
fn is_current(certificate: &[u8], key: &KeyPair) -> bool {
    x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| {
        *parsed.public_key().subject_public_key.data == *key.der_bytes()
            && parsed.validity().time_to_expiration().is_some_and(|remaining| remaining > 2 * YEAR)
    })
}
