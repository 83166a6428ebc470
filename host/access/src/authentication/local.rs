//! The credentials that this server can check by itself.

use std::path::PathBuf;
use std::sync::Arc;

use api::Result;
use api::request::{ANONYMOUS, User};
use async_trait::async_trait;
use axum::http::HeaderMap;
use config::files::{Reloading, reloading};
use config::{AuthenticationOptions, FrontProxyOptions, OidcOptions, SetupError};
use transport::{CaBundle, Certificates};

use super::certificate::{PeerCertificates, Trust};
use super::oidc::Oidc;
use super::service_account::ServiceAccounts;
use super::token_file::TokenFile;
use super::{Authenticator, bearer_token, unauthorized};

/// What the flags name. It is read before the store is opened, so that a mistake shows at once.
pub struct CredentialFiles {
    client_cas: Option<Reloading<CaBundle>>,
    proxy_cas: Option<Reloading<CaBundle>>,
    proxy_headers: Arc<FrontProxyOptions>,
    tokens: Option<Reloading<TokenFile>>,
    oidc: Option<Oidc>,
    allows_anonymous: bool,
}

impl CredentialFiles {
    pub fn read(options: &AuthenticationOptions, oidc: &OidcOptions) -> Result<Self, SetupError> {
        let read_cas =
            |path: &Option<PathBuf>| path.as_deref().map(|path| reloading([path], CaBundle::parse)).transpose();
        Ok(Self {
            client_cas: read_cas(&options.client_ca_file)?,
            proxy_cas: read_cas(&options.requestheader_client_ca_file)?,
            proxy_headers: Arc::new(options.front_proxy.clone()),
            tokens: options.token_auth_file.as_deref().map(|path| reloading([path], TokenFile::parse)).transpose()?,
            oidc: Oidc::new(oidc)?,
            allows_anonymous: options.anonymous_auth,
        })
    }
}

pub struct LocalAuthenticator {
    files: CredentialFiles,
    certificates: Arc<Certificates>,
    service_accounts: Arc<ServiceAccounts>,
}

impl LocalAuthenticator {
    pub fn new(
        files: CredentialFiles,
        certificates: Arc<Certificates>,
        service_accounts: Arc<ServiceAccounts>,
    ) -> Self {
        Self { files, certificates, service_accounts }
    }

    pub fn service_accounts(&self) -> &Arc<ServiceAccounts> {
        &self.service_accounts
    }

    /// The CAs that clients are checked against at this moment.
    pub(super) fn trust(&self) -> Trust {
        Trust {
            own_ca: self.certificates.client_trust.load_full(),
            client_cas: self.files.client_cas.as_ref().map(|cas| cas.load_full()),
            front_proxy: self.files.proxy_cas.as_ref().map(|cas| (cas.load_full(), self.files.proxy_headers.clone())),
        }
    }

    /// A token's user, and those of `audiences` that it is good for.
    pub async fn review_token(&self, token: &str, audiences: &[String]) -> Option<(Arc<User>, Vec<String>)> {
        // Only a service account's token names audiences. The others are good for this server alone.
        let for_this_server = |user| {
            let shared: Vec<String> = audiences
                .iter()
                .filter(|audience| self.service_accounts.audiences.contains(audience))
                .cloned()
                .collect();
            (!shared.is_empty()).then_some((user, shared))
        };
        if let Some(user) = self.files.tokens.as_ref().and_then(|tokens| tokens.load().user(token)) {
            return for_this_server(user);
        }
        if let Some(verified) = self.service_accounts.verify(token, audiences) {
            return Some(verified);
        }
        for_this_server(Arc::new(Box::pin(self.files.oidc.as_ref()?.verify(token)).await?))
    }

    pub(super) async fn token_user(&self, token: &str) -> Option<Arc<User>> {
        self.review_token(token, &self.service_accounts.audiences).await.map(|(user, _)| user)
    }

    /// The user of a request with no token. A client whose certificate was not accepted is never anonymous.
    pub(super) fn anonymous(&self, peer: &PeerCertificates) -> Result<Arc<User>> {
        let is_allowed = peer.is_empty() && self.files.allows_anonymous;
        is_allowed.then(|| Arc::new(User::new(ANONYMOUS, &[]).authenticated())).ok_or_else(unauthorized)
    }
}

#[async_trait]
impl Authenticator for LocalAuthenticator {
    async fn authenticate(&self, peer: &PeerCertificates, headers: &HeaderMap) -> Result<Arc<User>> {
        if let Some(user) = peer.user(headers, || self.trust()) {
            return Ok(user);
        }
        match bearer_token(headers) {
            Some(token) => self.token_user(&token).await.ok_or_else(unauthorized),
            None => self.anonymous(peer),
        }
    }
}
