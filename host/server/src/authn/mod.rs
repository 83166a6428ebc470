//! Who is asking: a front proxy's word, a client certificate, a bearer token, or nobody.

mod certificate;
mod impersonate;
mod oidc;
mod service_account;
mod token_file;

use std::collections::BTreeMap;
use std::sync::Arc;

use api::request::{ANONYMOUS, User};
use api::{Result, Status};
use axum::http::HeaderMap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

pub use certificate::CertificateMemo;
pub use impersonate::impersonated;
pub use service_account::ServiceAccounts;

use self::oidc::Oidc;
use self::token_file::TokenFile;
use crate::files::{Reloading, reloading};
use crate::http::{Connection, header};
use crate::options::FrontProxyOptions;
use crate::state::Server;
use crate::tls::Trust;
use crate::{Options, SetupError};

/// A browser cannot set headers on a WebSocket, so it offers its token as a subprotocol.
pub const WEBSOCKET_TOKEN_PREFIX: &str = "base64url.bearer.authorization.k8s.io.";

/// What is read from files, which happens before the store is opened so that a mistake shows at once.
pub struct Sources {
    client_cas: Option<Reloading<Trust>>,
    proxy_cas: Option<Reloading<Trust>>,
    proxy_names: Arc<FrontProxyOptions>,
    tokens: Option<Reloading<TokenFile>>,
    oidc: Option<Oidc>,
}

impl Sources {
    pub fn read(options: &Options) -> Result<Self, SetupError> {
        let own = &options.authentication;
        let trust =
            |path: &Option<std::path::PathBuf>| path.as_deref().map(|path| reloading([path], Trust::parse)).transpose();
        Ok(Self {
            proxy_names: Arc::new(own.front_proxy.clone()),
            client_cas: trust(&own.client_ca_file)?,
            proxy_cas: trust(&own.requestheader_client_ca_file)?,
            tokens: own.token_auth_file.as_deref().map(|path| reloading([path], TokenFile::parse)).transpose()?,
            oidc: Oidc::new(&options.oidc)?,
        })
    }
}

pub struct Authenticator {
    pub sources: Sources,
    pub service_accounts: ServiceAccounts,
}

impl Authenticator {
    pub async fn authenticate(
        &self,
        server: &Server,
        connection: &Connection,
        headers: &HeaderMap,
    ) -> Result<Arc<User>> {
        let delegation = server.parent.as_ref().map(|parent| &parent.delegation);
        let knows_certificates = delegation.is_none_or(|delegation| delegation.knows_certificates());
        if let Some(user) = certificate::authenticate(server, connection, headers, knows_certificates) {
            return Ok(user);
        }
        let user = match bearer_token(headers) {
            Some(token) => match (self.review(server, &token, &self.service_accounts.audiences).await, delegation) {
                (None, Some(delegation)) => Box::pin(delegation.review_token(&token)).await?,
                (found, _) => found.map(|(user, _)| user),
            },
            None if !knows_certificates && !connection.certificates.is_empty() => {
                return Err(Status::try_later("the parent cluster's CAs have not been read yet"));
            }
            // Credentials that were shown and failed never fall back to anonymous.
            None if connection.certificates.is_empty() && server.options.authentication.anonymous_auth => {
                Some(Arc::new(User::new(ANONYMOUS, &[]).authenticated()))
            }
            None => None,
        };
        user.ok_or_else(|| Status::new(401, "Unauthorized"))
    }

    /// A token's user, and those of `audiences` that it is good for.
    pub async fn review(&self, server: &Server, token: &str, audiences: &[String]) -> Option<(Arc<User>, Vec<String>)> {
        // Other tokens name no audience of ours, and are good for this server alone.
        let for_us = |user| {
            let shared: Vec<String> = audiences
                .iter()
                .filter(|audience| self.service_accounts.audiences.contains(audience))
                .cloned()
                .collect();
            (!shared.is_empty()).then_some((user, shared))
        };
        if let Some(user) = self.sources.tokens.as_ref().and_then(|tokens| tokens.load().user(token)) {
            return for_us(user);
        }
        if let Some((user, audiences)) = self.service_accounts.verify(server, token, audiences) {
            return Some((Arc::new(user), audiences));
        }
        for_us(Arc::new(Box::pin(self.sources.oidc.as_ref()?.verify(token)).await?))
    }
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

/// The headers that start with `prefix`, by the rest of their names, which are percent-encoded.
fn extras(headers: &HeaderMap, prefix: &str) -> BTreeMap<String, Vec<String>> {
    let named = headers.keys().filter_map(|name| Some((name, name.as_str().strip_prefix(prefix)?)));
    named
        .map(|(name, key)| {
            (
                percent_encoding::percent_decode_str(key).decode_utf8_lossy().into(),
                crate::http::header_values(headers, name.as_str()),
            )
        })
        .collect()
}
