//! Behind kube-apiserver: what this server cannot check by itself, the parent cluster's CAs and TokenReviews decide.

use std::sync::Arc;
use std::time::Duration;

use api::request::User;
use api::{Json, Result, Status};
use arc_swap::ArcSwap;
use async_trait::async_trait;
use axum::http::HeaderMap;
use client::{Client, Connectivity, Reflector, Selection, TtlCache};
use config::{FrontProxyOptions, ParentOptions};
use serde_json::Value;
use store::Revision;
use transport::CaBundle;

use super::certificate::{PeerCertificates, Trust};
use super::local::LocalAuthenticator;
use super::{Authenticator, bearer_token, unauthorized};

/// The ConfigMap in which kube-apiserver publishes its CAs.
const PUBLISHED: Selection<'static> = Selection {
    api_version: "v1",
    kind: "ConfigMap",
    plural: "configmaps",
    namespace: "kube-system",
    labels: "",
    fields: "metadata.name=extension-apiserver-authentication",
};

/// What the parent cluster knows about credentials.
pub struct ParentAuthentication {
    client: Client,
    /// None with `--authentication-skip-lookup`.
    config_map: Option<Arc<Reflector>>,
    published: ArcSwap<(Revision, Trust)>,
    tokens: TtlCache<Option<Arc<User>>>,
    token_ttl: Duration,
}

impl ParentAuthentication {
    pub fn start(options: &ParentOptions, client: Client, connectivity: &Arc<Connectivity>) -> Self {
        Self {
            config_map: (!options.authentication_skip_lookup)
                .then(|| Reflector::start(&client, PUBLISHED, Some(connectivity))),
            client,
            published: ArcSwap::default(),
            tokens: TtlCache::default(),
            token_ttl: options.authentication_token_webhook_cache_ttl,
        }
    }

    async fn loaded(&self) {
        if let Some(config_map) = &self.config_map {
            config_map.loaded().await;
        }
    }

    fn is_loaded(&self) -> bool {
        self.config_map.as_ref().is_none_or(|config_map| config_map.is_loaded())
    }

    fn trust(&self) -> Trust {
        let Some(config_map) = &self.config_map else { return Trust::default() };
        let revision = config_map.collection.changed_at();
        if revision != self.published.load().0 {
            self.published
                .store(Arc::new((revision, read_trust(&config_map.values().pop().unwrap_or_default()["data"]))));
        }
        self.published.load().1.clone()
    }

    async fn token_user(&self, token: &str) -> Result<Option<Arc<User>>> {
        let ask = async {
            let status = self.client.review_token(token).await?;
            let user = api::encoding::typed::<User>(&status["user"])
                .ok()
                .filter(|user| status["authenticated"].is_true() && !user.name.is_empty());
            Ok((user.map(|user| Arc::new(user.authenticated())), self.token_ttl))
        };
        if token.is_empty() { Ok(None) } else { self.tokens.get(token, ask).await }
    }
}

/// Any part of the ConfigMap's `data` may be missing.
fn read_trust(data: &Value) -> Trust {
    let read_cas = |key: &str| {
        let parsed = CaBundle::parse([data[key].as_str().filter(|pem| !pem.trim().is_empty())?.as_bytes()]);
        parsed
            .inspect_err(|cause| tracing::warn!(key, cause, "the parent cluster publishes a CA that cannot be read"))
            .ok()
            .map(Arc::new)
    };
    // A list of allowed names that cannot be read must not come to mean that any name will do.
    let list = |key: &str| match data[format!("requestheader-{key}")].text() {
        "" => Some(Vec::new()),
        text => serde_json::from_str::<Option<_>>(text).ok().map(Option::unwrap_or_default),
    };
    let proxy_options = || {
        Some(Arc::new(FrontProxyOptions {
            requestheader_allowed_names: list("allowed-names")?,
            requestheader_username_headers: list("username-headers")?,
            requestheader_uid_headers: list("uid-headers")?,
            requestheader_group_headers: list("group-headers")?,
            requestheader_extra_headers_prefix: list("extra-headers-prefix")?,
        }))
    };
    Trust {
        own_ca: None,
        client_cas: read_cas("client-ca-file"),
        front_proxy: read_cas("requestheader-client-ca-file").zip(proxy_options()),
    }
}

pub struct DelegatingAuthenticator {
    pub local: Arc<LocalAuthenticator>,
    pub parent: ParentAuthentication,
}

impl DelegatingAuthenticator {
    /// Waits until the parent's CAs have been read once.
    pub async fn loaded(&self) {
        self.parent.loaded().await;
        if self.trust().front_proxy.is_none() {
            tracing::warn!(
                "no front proxy is trusted, so requests that come through kube-apiserver will be refused: \
                 give it --requestheader-client-ca-file and --proxy-client-cert-file"
            );
        }
    }

    /// As in sample-apiserver, a flag takes the place of what the parent cluster publishes.
    fn trust(&self) -> Trust {
        let flags = self.local.trust();
        let published = self.parent.trust();
        Trust {
            own_ca: flags.own_ca,
            client_cas: flags.client_cas.or(published.client_cas),
            front_proxy: flags.front_proxy.or(published.front_proxy),
        }
    }
}

#[async_trait]
impl Authenticator for DelegatingAuthenticator {
    async fn authenticate(&self, peer: &PeerCertificates, headers: &HeaderMap) -> Result<Arc<User>> {
        let knows_all_cas = self.parent.is_loaded();
        let user = if knows_all_cas {
            peer.user(headers, || self.trust())
        } else {
            peer.provisional_user(headers, self.trust())
        };
        if let Some(user) = user {
            return Ok(user);
        }
        match bearer_token(headers) {
            Some(token) => match self.local.token_user(&token).await {
                Some(user) => Ok(user),
                None => Box::pin(self.parent.token_user(&token)).await?.ok_or_else(unauthorized),
            },
            None if !knows_all_cas && !peer.is_empty() => {
                Err(Status::try_later("the parent cluster's CAs have not been read yet"))
            }
            None => self.local.anonymous(peer),
        }
    }
}
