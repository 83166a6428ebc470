//! The server's side of a TLS handshake.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::{NamedGroup, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use crate::provider::provider;

/// rustls agrees on keys with P-384 whenever a client can, which costs a second round trip and over a millisecond.
/// This takes X25519 where the client has it, as kube-apiserver does if it can use nothing post-quantum.
#[derive(Clone)]
pub struct Acceptor {
    x25519: Arc<ServerConfig>,
    any_group: Arc<ServerConfig>,
}

impl Acceptor {
    pub(crate) fn new(
        configure: impl Fn(Arc<CryptoProvider>) -> Result<ServerConfig, rustls::Error>,
    ) -> Result<Self, rustls::Error> {
        let mut narrow = (*provider()).clone();
        narrow.kx_groups.retain(|group| group.name() == NamedGroup::X25519);
        Ok(Self { x25519: configure(narrow.into())?.into(), any_group: configure(provider())?.into() })
    }

    pub async fn accept(&self, socket: TcpStream) -> std::io::Result<TlsStream<TcpStream>> {
        let start = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), socket).await?;
        let has_x25519 = start.client_hello().named_groups().is_some_and(|all| all.contains(&NamedGroup::X25519));
        start.into_stream(if has_x25519 { &self.x25519 } else { &self.any_group }.clone()).await
    }
}
