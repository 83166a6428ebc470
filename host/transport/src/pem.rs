//! Reads certificates and keys.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::provider::provider;

/// PEM as people save it may be indented. Returns it clean, and the line on which each block begins.
fn tidy(pem: &[u8]) -> (String, Vec<usize>) {
    let text = String::from_utf8_lossy(pem);
    let starts = text
        .lines()
        .enumerate()
        .filter(|(_, line)| line.contains("-----BEGIN CERTIFICATE"))
        .map(|(index, _)| index + 1)
        .collect();
    (text.lines().flat_map(|line| [line.trim(), "\n"]).collect(), starts)
}

pub fn parse_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let (text, starts) = tidy(pem);
    let checked = CertificateDer::pem_slice_iter(text.as_bytes()).zip(starts).map(|(block, line)| {
        block
            .ok()
            .filter(|der| x509_parser::parse_x509_certificate(der).is_ok())
            .ok_or_else(|| format!("line {line}: this certificate is malformed"))
    });
    let certificates = checked.collect::<Result<Vec<_>, _>>()?;
    if certificates.is_empty() { Err("line 1: there is no PEM certificate".into()) } else { Ok(certificates) }
}

pub fn parse_identity([certificates, key]: [&[u8]; 2]) -> Result<CertifiedKey, String> {
    let key =
        PrivateKeyDer::from_pem_slice(tidy(key).0.as_bytes()).map_err(|_| "there is no unencrypted PEM private key")?;
    let key = provider().key_provider.load_private_key(key).map_err(|error| error.to_string())?;
    let identity = CertifiedKey::new(parse_certificates(certificates)?, key);
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) => {
            Err("the key does not belong to the certificate".into())
        }
        _ => Ok(identity),
    }
}
