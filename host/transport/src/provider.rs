//! The cryptography behind every TLS connection.

use std::sync::{Arc, LazyLock};

use rustls::crypto::{CryptoProvider, KeyProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::SigningKey;

use crate::nist_p521;

/// For libraries that make their own TLS clients. It fails only if it has been done already.
pub fn install_tls_provider() {
    let _ = (*provider()).clone().install_default();
}

pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        let ring = ring_provider();
        let known = ring.signature_verification_algorithms;
        let algorithms = WebPkiSupportedAlgorithms {
            all: [known.all, &nist_p521::ALGORITHMS].concat().leak(),
            mapping: [known.mapping, &[(nist_p521::SCHEME, &nist_p521::ALGORITHMS[..1])]].concat().leak(),
        };
        Arc::new(CryptoProvider { signature_verification_algorithms: algorithms, key_provider: &Keys, ..ring })
    });
    PROVIDER.clone()
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds with only a C compiler")]
fn ring_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[derive(Debug)]
struct Keys;

impl KeyProvider for Keys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        nist_p521::signing_key(&der).map_or_else(|| ring_provider().key_provider.load_private_key(der), Ok)
    }
}
