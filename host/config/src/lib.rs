//! What the operator gives the server: flags and files.

mod error;
pub mod files;
mod options;

pub use error::SetupError;
pub use options::{
    AdmissionOptions, AuditOptions, AuthenticationOptions, AuthorizationMode, DEFAULT_EVENT_TTL, FrontProxyOptions,
    OidcOptions, Options, ParentOptions, PeerOptions, Service, StorageOptions, StoreKind, TlsOptions,
    positive_duration,
};
