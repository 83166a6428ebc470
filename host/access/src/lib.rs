//! Who is asking, what they may do, and the record of what they did.

mod audit;
mod authentication;
mod authorization;
pub mod headers;
mod impersonation;

pub use audit::{AuditEntry, AuditLog};
pub use authentication::{
    Authenticator, CredentialFiles, DelegatingAuthenticator, LocalAuthenticator, ParentAuthentication,
    PeerCertificates, ServiceAccounts, WEBSOCKET_TOKEN_PREFIX,
};
pub use authorization::{DelegatingAuthorizer, Rbac, Superusers, install_default_roles};
pub use impersonation::impersonated;
