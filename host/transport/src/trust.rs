//! Client certificates. The handshake only proves that the client holds the key. Who signed the certificate is
//! checked at authentication, so that a bad one gets a 401, and a reloaded CA holds for open connections too.

use crate::pem::parse_certificates;
use crate::provider::provider;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use x509_parser::oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA};
use x509_parser::prelude::{X509Certificate, X509Version, parse_x509_certificate};

#[derive(Debug)]
pub struct CaBundle(Vec<CertificateDer<'static>>);

impl CaBundle {
    pub fn parse([pem]: [&[u8]; 1]) -> Result<Self, String> {
        parse_certificates(pem).map(Self)
    }

    /// Whether one of these CAs vouches for the chain's first certificate as a client, at this moment.
    pub fn accepts(&self, chain: &[CertificateDer<'_>]) -> bool {
        let Some(Ok((_, leaf))) = chain.first().map(|leaf| parse_x509_certificate(leaf)) else { return false };
        let mut current = self
            .0
            .iter()
            .filter_map(|der| Some((der, parse_x509_certificate(der).ok()?.1)))
            .filter(|(_, ca)| ca.validity().is_valid());
        if leaf.version() == X509Version::V1 {
            return current.any(|(_, ca)| signed_version_1(&leaf, &ca));
        }
        let anchors: Vec<_> = current.filter_map(|(der, _)| webpki::anchor_from_trusted_cert(der).ok()).collect();
        let algorithms = provider().signature_verification_algorithms.all;
        webpki::EndEntityCert::try_from(&chain[0]).is_ok_and(|leaf| {
            leaf.verify_for_usage(
                algorithms,
                &anchors,
                &chain[1..],
                UnixTime::now(),
                webpki::KeyUsage::client_auth(),
                None,
                None,
            )
            .is_ok()
        })
    }
}

/// webpki refuses version 1, which plain `openssl x509 -req` makes. It has no extensions to check, and we take it
/// only straight from a trusted CA.
fn signed_version_1(leaf: &X509Certificate<'_>, ca: &X509Certificate<'_>) -> bool {
    leaf.validity().is_valid()
        && leaf.issuer().as_raw() == ca.subject().as_raw()
        && (ca.is_ca() || ca.version() == X509Version::V1)
        && ![OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(&leaf.signature_algorithm.algorithm)
        && leaf.verify_signature(Some(ca.public_key())).is_ok()
}

#[derive(Debug)]
pub(super) struct AnyClient(WebPkiSupportedAlgorithms);

impl Default for AnyClient {
    fn default() -> Self {
        Self(provider().signature_verification_algorithms)
    }
}

fn public_key<'a>(certificate: &'a CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'a>, Error> {
    let (_, parsed) = parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(parsed.tbs_certificate.subject_pki.raw.into())
}

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let mut algorithms = self
            .0
            .mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms);
        let is_valid =
            algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok());
        if is_valid { Ok(HandshakeSignatureValid::assertion()) } else { Err(CertificateError::BadSignature.into()) }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
