//! A certificate authority of our own, kept in the data directory.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use config::{SetupError, files};

use crate::pem::parse_certificates;

const HOUR: Duration = Duration::from_secs(3600);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub pem: String,
}

/// A certificate and its key, in PEM.
pub type Issued = [String; 2];

/// rcgen's default is P-384, with which each handshake takes a millisecond longer.
fn generate_key() -> Result<KeyPair, rcgen::Error> {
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
        let mut own = parameters(&format!("wasm-apiserver {name}"), 10 * YEAR);
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let mut pem = std::fs::read_to_string(&certificate_path).unwrap_or_default();
        if !parse_certificates(pem.as_bytes()).is_ok_and(|chain| outlives(&chain[0], 2 * YEAR)) {
            pem = own.self_signed(&key).map_err(about)?.pem();
            files::write_private(&certificate_path, &pem)?;
        }
        Ok(Self { issuer: Issuer::new(own, key), pem })
    }

    pub fn issue_serving(&self, names: &[String]) -> Result<Issued, SetupError> {
        let mut leaf = parameters("wasm-apiserver", YEAR);
        leaf.subject_alt_names =
            CertificateParams::new(names).map_err(|error| SetupError::about("--tls-san", error))?.subject_alt_names;
        self.issue(leaf, ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub fn issue_client(&self, user: &str, group: &str) -> Result<Issued, SetupError> {
        let mut leaf = parameters(user, YEAR);
        leaf.distinguished_name.push(DnType::OrganizationName, group);
        self.issue(leaf, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, mut leaf: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> Result<Issued, SetupError> {
        leaf.extended_key_usages = vec![purpose];
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.use_authority_key_identifier_extension = true;
        let issued =
            generate_key().and_then(|key| Ok([leaf.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem()]));
        issued.map_err(|error| SetupError::about("cannot make a certificate", error))
    }
}

fn outlives(certificate: &[u8], span: Duration) -> bool {
    let remaining = x509_parser::parse_x509_certificate(certificate)
        .ok()
        .and_then(|(_, parsed)| parsed.validity().time_to_expiration());
    remaining.is_some_and(|remaining| remaining > span)
}
