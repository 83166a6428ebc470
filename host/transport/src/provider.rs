//! The cryptography behind every TLS connection.

/// For libraries that make their own TLS clients. It fails only if it has been done already.
pub fn install_tls_provider() {
    let _ = (*provider()).clone().install_default();
}

#[allow(deprecated, reason = "ring has no post-quantum key request, but builds in seconds with only a C compiler")]
pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
