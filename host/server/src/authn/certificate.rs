//! Client certificates, both users' own and a front proxy's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use api::request::User;
use axum::http::HeaderMap;
use parking_lot::Mutex;

use super::Sources;
use crate::http::{Connection, header, header_values};
use crate::options::AuthenticationOptions;
use crate::tls::Trust;

/// How long a connection's verdict stands, and so how late an expiry or a changed CA can be noticed.
const VERDICT_LIFE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct Verdict {
    user: Option<Arc<User>>,
    is_proxy: bool,
}

#[derive(Default)]
pub struct CertificateMemo(Mutex<Option<(Instant, Verdict)>>);

pub(super) fn authenticate(
    sources: &Sources,
    options: &AuthenticationOptions,
    connection: &Connection,
    headers: &HeaderMap,
) -> Option<Arc<User>> {
    connection.certificates.first()?;
    let verdict = {
        let mut memo = connection.memo.0.lock();
        memo.take_if(|(reached, _)| reached.elapsed() > VERDICT_LIFE);
        memo.get_or_insert_with(|| (Instant::now(), judge(sources, options, connection).unwrap_or_default())).1.clone()
    };
    verdict.is_proxy.then(|| proxied_user(options, headers)).flatten().map(Arc::new).or(verdict.user)
}

fn judge(sources: &Sources, options: &AuthenticationOptions, connection: &Connection) -> Option<Verdict> {
    let chain = &connection.certificates;
    let (_, leaf) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
    let name = leaf.subject().iter_common_name().last().and_then(|name| name.as_str().ok()).unwrap_or_default();
    let groups: Vec<&str> = leaf.subject().iter_organization().filter_map(|group| group.as_str().ok()).collect();
    let is_accepted = |trust: Option<Arc<Trust>>| trust.is_some_and(|trust| trust.accepts(chain));
    let is_user = is_accepted(sources.certificates.client_trust.load_full())
        || is_accepted(sources.client_cas.as_ref().map(|cas| cas.load_full()));
    let allowed = &options.requestheader_allowed_names;
    let mut user = User::new(name, &groups).authenticated();
    user.extra.insert(
        "authentication.kubernetes.io/credential-id".into(),
        vec![format!("X509SHA256={}", api::sha256(&chain[0]))],
    );
    Some(Verdict {
        user: (is_user && !name.is_empty()).then(|| Arc::new(user)),
        is_proxy: is_accepted(sources.proxy_cas.as_ref().map(|cas| cas.load_full()))
            && (allowed.is_empty() || allowed.iter().any(|allowed| allowed == name)),
    })
}

fn proxied_user(options: &AuthenticationOptions, headers: &HeaderMap) -> Option<User> {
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
