//! Client certificates, both users' own and a front proxy's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use api::request::User;
use axum::http::HeaderMap;
use parking_lot::Mutex;

use crate::http::{Connection, header, header_values};
use crate::options::FrontProxyOptions;
use crate::state::Server;
use crate::tls::Trust;

/// How long a connection's verdict stands, and so how late an expiry or a changed CA can be noticed.
const VERDICT_LIFE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct Verdict {
    user: Option<Arc<User>>,
    /// If the client is a front proxy, the headers that it speaks in.
    proxy: Option<Arc<FrontProxyOptions>>,
}

#[derive(Default)]
pub struct CertificateMemo(Mutex<Option<(Instant, Verdict)>>);

/// `is_final` says that every CA is known, so that the verdict is worth keeping.
pub(super) fn authenticate(
    server: &Server,
    connection: &Connection,
    headers: &HeaderMap,
    is_final: bool,
) -> Option<Arc<User>> {
    connection.certificates.first()?;
    let verdict = {
        let mut memo = connection.memo.0.lock();
        let (reached, verdict) = memo
            .take()
            .filter(|(reached, _)| reached.elapsed() < VERDICT_LIFE)
            .unwrap_or_else(|| (Instant::now(), judge(server, connection).unwrap_or_default()));
        *memo = is_final.then(|| (reached, verdict.clone()));
        verdict
    };
    verdict.proxy.and_then(|names| proxied_user(&names, headers)).map(Arc::new).or(verdict.user)
}

/// As in sample-apiserver, a flag takes the place of what the parent cluster publishes.
fn judge(server: &Server, connection: &Connection) -> Option<Verdict> {
    let (sources, published) = (
        &server.authenticator.sources,
        server.parent.as_ref().map(|parent| parent.delegation.published()).unwrap_or_default(),
    );
    let client_cas = sources.client_cas.as_ref().map(|cas| cas.load_full()).or(published.client_cas.clone());
    let front_proxy = sources
        .proxy_cas
        .as_ref()
        .map(|cas| (cas.load_full(), sources.proxy_names.clone()))
        .or(published.front_proxy.clone());
    let chain = &connection.certificates;
    let (_, leaf) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
    let name = leaf.subject().iter_common_name().last().and_then(|name| name.as_str().ok()).unwrap_or_default();
    let groups: Vec<&str> = leaf.subject().iter_organization().filter_map(|group| group.as_str().ok()).collect();
    let is_accepted = |trust: Option<Arc<Trust>>| trust.is_some_and(|trust| trust.accepts(chain));
    let is_user = is_accepted(server.certificates.client_trust.load_full()) || is_accepted(client_cas);
    let is_allowed = |allowed: &[String]| allowed.is_empty() || allowed.iter().any(|allowed| allowed == name);
    let mut user = User::new(name, &groups).authenticated();
    user.extra.insert(
        "authentication.kubernetes.io/credential-id".into(),
        vec![format!("X509SHA256={}", api::sha256(&chain[0]))],
    );
    Some(Verdict {
        user: (is_user && !name.is_empty()).then(|| Arc::new(user)),
        proxy: front_proxy
            .filter(|(cas, names)| is_allowed(&names.requestheader_allowed_names) && cas.accepts(chain))
            .map(|(_, names)| names),
    })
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
            .flat_map(|prefix| super::extras(headers, &prefix.to_lowercase()))
            .collect(),
    };
    Some(user.authenticated())
}
