//! Client certificates, both users' own and a front proxy's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use api::request::User;
use axum::http::HeaderMap;
use config::FrontProxyOptions;
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use transport::CaBundle;

use crate::headers::{extras, header, header_values};

/// How long a connection's verdict is kept, and so how late an expiry or a changed CA can be noticed.
const VERDICT_LIFE: Duration = Duration::from_secs(1);

/// The CAs that clients' certificates are checked against.
#[derive(Clone, Default)]
pub(super) struct Trust {
    /// The CA of `admin.kubeconfig`.
    pub own_ca: Option<Arc<CaBundle>>,
    pub client_cas: Option<Arc<CaBundle>>,
    pub front_proxy: Option<(Arc<CaBundle>, Arc<FrontProxyOptions>)>,
}

#[derive(Clone, Default)]
struct Verdict {
    user: Option<Arc<User>>,
    /// If the client is a front proxy, the headers in which it names the user.
    proxy: Option<Arc<FrontProxyOptions>>,
}

/// The chain that a connection's client has proved to hold the key of. The handshake has not checked who signed it.
pub struct PeerCertificates {
    chain: Vec<CertificateDer<'static>>,
    verdict: Mutex<Option<(Instant, Verdict)>>,
}

impl PeerCertificates {
    pub fn new(chain: Vec<CertificateDer<'static>>) -> Self {
        Self { chain, verdict: Mutex::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.chain.is_empty()
    }

    /// The user that the certificate, or the front proxy that holds it, stands for.
    pub(super) fn user(&self, headers: &HeaderMap, trust: impl FnOnce() -> Trust) -> Option<Arc<User>> {
        self.chain.first()?;
        let verdict = {
            let mut kept = self.verdict.lock();
            kept.take_if(|(reached, _)| reached.elapsed() >= VERDICT_LIFE);
            kept.get_or_insert_with(|| (Instant::now(), self.verify(trust()).unwrap_or_default())).1.clone()
        };
        verdict.user(headers)
    }

    /// As [`Self::user`], for when more CAs are about to be known, so that the verdict must not be kept.
    pub(super) fn provisional_user(&self, headers: &HeaderMap, trust: Trust) -> Option<Arc<User>> {
        self.verify(trust)?.user(headers)
    }

    fn verify(&self, trust: Trust) -> Option<Verdict> {
        let chain = &self.chain;
        let (_, leaf) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
        let name = leaf.subject().iter_common_name().last().and_then(|name| name.as_str().ok()).unwrap_or_default();
        let groups: Vec<&str> = leaf.subject().iter_organization().filter_map(|group| group.as_str().ok()).collect();
        let is_user = !name.is_empty() && trust.own_ca.iter().chain(&trust.client_cas).any(|cas| cas.accepts(chain));
        let is_allowed = |allowed: &[String]| allowed.is_empty() || allowed.iter().any(|allowed| allowed == name);
        let mut user = User::new(name, &groups).authenticated();
        user.extra.insert(
            "authentication.kubernetes.io/credential-id".into(),
            vec![format!("X509SHA256={}", api::sha256(&chain[0]))],
        );
        let proxy = trust
            .front_proxy
            .filter(|(cas, options)| is_allowed(&options.requestheader_allowed_names) && cas.accepts(chain));
        Some(Verdict { user: is_user.then(|| Arc::new(user)), proxy: proxy.map(|(_, options)| options) })
    }
}

impl Verdict {
    fn user(self, headers: &HeaderMap) -> Option<Arc<User>> {
        self.proxy.and_then(|options| proxied_user(&options, headers)).map(Arc::new).or(self.user)
    }
}

fn proxied_user(options: &FrontProxyOptions, headers: &HeaderMap) -> Option<User> {
    let first = |names: &[String]| {
        names.iter().map(|name| header(headers, name)).find(|value| !value.is_empty()).map(String::from)
    };
    let user = User {
        name: first(&options.requestheader_username_headers)?,
        uid: first(&options.requestheader_uid_headers).unwrap_or_default(),
        groups: options.requestheader_group_headers.iter().flat_map(|name| header_values(headers, name)).collect(),
        extra: options
            .requestheader_extra_headers_prefix
            .iter()
            .flat_map(|prefix| extras(headers, &prefix.to_lowercase()))
            .collect(),
    };
    Some(user.authenticated())
}
