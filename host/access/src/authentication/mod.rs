//! Who is asking. A request is known by a front proxy's headers, a client certificate or a bearer token, in that order.

mod certificate;
mod delegating;
mod local;
mod oidc;
mod service_account;
mod token_file;
mod token_keys;

use std::sync::Arc;

use api::request::User;
use api::{Result, Status};
use async_trait::async_trait;
use axum::http::HeaderMap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

pub use self::certificate::PeerCertificates;
pub use self::delegating::{DelegatingAuthenticator, ParentAuthentication};
pub use self::local::{CredentialFiles, LocalAuthenticator};
pub use self::service_account::ServiceAccounts;
use crate::headers::header;

/// A browser cannot set headers on a WebSocket, so it offers its token as a subprotocol.
pub const WEBSOCKET_TOKEN_PREFIX: &str = "base64url.bearer.authorization.k8s.io.";

#[async_trait]
pub trait Authenticator: Send + Sync {
    /// Fails with a 401 if the request's credentials are not good, and with a 503 if they cannot be checked.
    async fn authenticate(&self, peer: &PeerCertificates, headers: &HeaderMap) -> Result<Arc<User>>;
}

fn unauthorized() -> Status {
    Status::new(401, "Unauthorized")
}

fn bearer_token(headers: &HeaderMap) -> Option<String> {
    let (scheme, token) = header(headers, "authorization").trim().split_once(' ').unwrap_or_default();
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(token.into());
    }
    let encoded = header(headers, "sec-websocket-protocol")
        .split(',')
        .find_map(|protocol| protocol.trim().strip_prefix(WEBSOCKET_TOKEN_PREFIX))?;
    Some(String::from_utf8_lossy(&BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default()).into())
}
