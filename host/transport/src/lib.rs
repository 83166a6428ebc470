//! TLS in both directions, and bounded HTTP calls to other servers.

mod acceptor;
mod allowed_hosts;
mod authority;
mod chain;
mod client;
mod kubeconfig;
mod nist_p521;
mod pem;
mod provider;
mod reply;
mod rotation;
mod serving;
mod trust;

pub use acceptor::Acceptor;
pub use allowed_hosts::{AllowedHosts, HostCertificates, LocalAddress};
pub use client::ClientTls;
pub use kubeconfig::{ADMIN_KUBECONFIG, kubeconfig};
pub use pem::{parse_certificates, parse_identity};
pub use provider::install_tls_provider;
pub use reply::{bounded_body, bounded_reply, causes, json_reply, json_reply_with_retries};
pub use rotation::RotationStep;
pub use rustls::client::danger::ServerCertVerifier;
pub use serving::Certificates;
pub use trust::CaBundle;
