//! Our side of TLS when we call out: to webhooks, to an OIDC issuer, or as the command line.

use std::sync::Arc;
use std::time::Duration;

use rustls::client::ResolvesClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};

use crate::chain::{self, Purpose};
use crate::pem::parse_certificates;
use crate::provider::provider;
use rustls::{DigitallySignedStruct, Error, SignatureScheme};

#[derive(Default)]
pub struct ClientTls {
    /// Without any, the system's CAs are trusted.
    pub roots: Vec<CertificateDer<'static>>,
    pub identity: Option<Arc<dyn ResolvesClientCert>>,
    /// The name to expect in the certificate, if not the URL's.
    pub server_name: Option<String>,
    pub trusts_anyone: bool,
}

impl ClientTls {
    /// Trusts the CAs in `pem`, or the system's if there is none.
    pub fn trusting(pem: Option<&[u8]>) -> Result<Self, String> {
        Ok(Self { roots: pem.map(parse_certificates).transpose()?.unwrap_or_default(), ..Self::default() })
    }

    /// An identity from a certificate chain and its key, both in PEM.
    pub fn identity(chain: &[u8], key: &[u8]) -> Result<Arc<dyn ResolvesClientCert>, String> {
        Ok(Arc::new(rustls::sign::SingleCertAndKey::from(crate::pem::parse_identity([chain, key])?)))
    }

    /// A client that follows no redirects.
    pub fn build(self) -> Result<reqwest::Client, String> {
        self.builder()?.build().map_err(|error| crate::causes(&error))
    }

    /// What checks the server's certificate.
    pub fn verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, String> {
        let describe = |error: &dyn std::error::Error| crate::causes(error);
        let pinned = self.roots.clone();
        let system = pinned.is_empty().then(|| rustls_platform_verifier::Verifier::new(provider())).transpose();
        let system = system.map_err(|error| describe(&error))?;
        let name = self.server_name.clone().map(ServerName::try_from).transpose().map_err(|error| describe(&error))?;
        Ok(Arc::new(Verifier { system, pinned, name, trusts_anyone: self.trusts_anyone }))
    }

    /// As [`Self::build`], for a caller that has more to set.
    pub fn builder(self) -> Result<reqwest::ClientBuilder, String> {
        let builder = rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| crate::causes(&error))?;
        let builder = builder.dangerous().with_custom_certificate_verifier(self.verifier()?);
        let mut config = match self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let client =
            reqwest::Client::builder().use_preconfigured_tls(config).redirect(reqwest::redirect::Policy::none());
        // Pings find a peer that has vanished under a watch.
        Ok(client
            .http2_keep_alive_interval(Duration::from_secs(10))
            .http2_keep_alive_timeout(Duration::from_secs(10))
            .connect_timeout(Duration::from_secs(10))
            .user_agent(concat!("wasm-apiserver/", env!("CARGO_PKG_VERSION"))))
    }
}

#[derive(Debug)]
struct Verifier {
    /// Only if none are pinned.
    system: Option<rustls_platform_verifier::Verifier>,
    pinned: Vec<CertificateDer<'static>>,
    name: Option<ServerName<'static>>,
    trusts_anyone: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let name = self.name.as_ref().unwrap_or(name);
        if self.trusts_anyone {
            return Ok(ServerCertVerified::assertion());
        }
        if let Some(system) = &self.system {
            return system.verify_server_cert(leaf, chain, name, ocsp, now);
        }
        let parsed = leaf.try_into()?;
        if !chain::is_trusted_directly(leaf, &self.pinned, Purpose::Server) {
            let anchors = chain::anchors(&self.pinned, Purpose::Server);
            let algorithms = provider().signature_verification_algorithms.all;
            rustls::client::verify_server_cert_signed_by_trust_anchor(&parsed, &anchors, chain, now, algorithms)?;
        }
        rustls::client::verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls12_signature(message, leaf, signed, &provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls13_signature(message, leaf, signed, &provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
