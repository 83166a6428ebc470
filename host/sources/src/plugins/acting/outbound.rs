//! One request through `http`.

use std::time::Duration;

use api::limits::{BODY_BYTES, CALL_REPLY_BYTES};
use api::plugin::HostPort;
use api::plugin::recording::{Reply, Silence};
use reqwest::header::{ACCEPT_ENCODING, AUTHORIZATION};
use reqwest::{Method, Url};
use runtime::{HttpError, HttpRequest, HttpResponse};
use transport::{AllowedHosts, LocalAddress};

use super::Actor;
use super::credentials::Credentials;
use crate::plugins::serving::Hosts;

/// With these, a request could reach another site behind an allowed address, or be framed in two ways.
const HOSTS_OWN_HEADERS: [&str; 6] = ["host", "connection", "content-length", "transfer-encoding", "upgrade", "te"];

/// A request that is well formed, and for an allowed host.
pub struct Outbound {
    method: Method,
    url: Url,
    sent: HttpRequest,
    route: Route,
}

enum Route {
    Network(HostPort),
    Recorded(Reply),
}

/// Why a plugin gets no response.
pub enum Failure {
    Silent(Silence, String),
    Other(HttpError),
}

impl From<HttpError> for Failure {
    fn from(error: HttpError) -> Self {
        Self::Other(error)
    }
}

pub fn prepare(hosts: &Hosts, sent: HttpRequest) -> Result<Outbound, HttpError> {
    let url = Url::parse(&sent.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or_else(|| HttpError::Invalid("the URL must be a whole http:// or https:// one".into()))?;
    // A TRACE would come back with the credentials in it.
    let method =
        Method::try_from(sent.method.as_str()).ok().filter(|own| ![Method::CONNECT, Method::TRACE].contains(own));
    let method = method.ok_or_else(|| HttpError::Invalid("the method is not one that can be sent".into()))?;
    if sent.body.len() > BODY_BYTES {
        return Err(HttpError::Invalid(format!("the request's body exceeds the limit of {BODY_BYTES} bytes")));
    }
    let host = hosts.allowed.find(&url).cloned();
    let playback = hosts.playback.as_ref().filter(|_| host.is_none());
    let recorded = playback.and_then(|playback| playback.lock().answer(method.as_str(), &url, &sent.body));
    let route = recorded.map(Route::Recorded).or(host.map(Route::Network)).ok_or_else(|| {
        let unrecorded = playback.map(|_| format!("{method} {url} fits no entry under the case's `http`, and "));
        let (unrecorded, entry) = (unrecorded.unwrap_or_default(), AllowedHosts::entry_for(&url));
        HttpError::Forbidden(format!("{unrecorded}{entry} is not in spec.allowedHosts (--allow-host)"))
    })?;
    Ok(Outbound { method, url, sent, route })
}

impl Outbound {
    /// Whether its method only reads.
    pub fn is_safe(&self) -> bool {
        self.method.is_safe()
    }

    pub async fn send(self, actor: &Actor, hosts: &Hosts) -> Result<HttpResponse, Failure> {
        let asked = self.sent.timeout_milliseconds.map_or(Duration::MAX, |own| Duration::from_millis(own.into()));
        let timeout = asked.min(actor.hooks.http_timeout);
        let late = Failure::Silent(Silence::Slow, format!("{self}: no whole response came within {timeout:?}"));
        match &self.route {
            Route::Network(host) => {
                let host = host.clone();
                tokio::time::timeout(timeout, self.exchange(actor, hosts, &host)).await.unwrap_or(Err(late))
            }
            Route::Recorded(Reply::None(Silence::Slow)) => Err(late),
            Route::Recorded(Reply::None(Silence::Down)) => {
                Err(Failure::Silent(Silence::Down, format!("{self}: the connection was refused")))
            }
            Route::Recorded(Reply::Response { code, headers, body }) => {
                let headers = headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone())).collect();
                Ok(HttpResponse { code: *code, headers, body: api::object::plain(body).into() })
            }
        }
    }

    async fn credentials(&self, actor: &Actor, hosts: &Hosts, host: &HostPort) -> Result<Credentials, Failure> {
        let Some(named) = hosts.secrets.get(host) else { return Ok(Credentials::default()) };
        let name = format!("the Secret {}/{}", named.secret.namespace, named.secret.name);
        let unusable = |why: &str| Failure::Silent(Silence::Down, format!("{self}: {name} cannot be used: {why}"));
        let secret = actor.account.secret(&named.secret).await.map_err(|status| unusable(&status.message))?;
        let credentials = Credentials::read(&secret).map_err(unusable)?;
        // The plugin chooses the scheme, and could have the token cross the network in the clear.
        if credentials.authorization.is_some()
            && self.url.scheme() == "http"
            && !named.allow_http
            && !host.is_loopback()
        {
            let why = format!("{self}: {name} is sent only over HTTPS, unless spec.hostSecrets says allowHTTP");
            return Err(HttpError::Forbidden(why).into());
        }
        Ok(credentials)
    }

    async fn exchange(self, actor: &Actor, hosts: &Hosts, host: &HostPort) -> Result<HttpResponse, Failure> {
        let subject = self.to_string();
        let down = |cause: String| Failure::Silent(Silence::Down, format!("{subject}: {cause}"));
        let nonsense = |cause: String| Failure::Other(HttpError::Failed(format!("{subject}: {cause}")));
        let credentials = self.credentials(actor, hosts, host).await?;
        let client = hosts.allowed.client(host, credentials.certificates.clone()).map_err(down)?;
        let headers = self.sent.headers.iter().filter(|own| !HOSTS_OWN_HEADERS.contains(&&*own.0.to_ascii_lowercase()));
        let request =
            headers.fold(client.request(self.method, self.url), |request, (name, value)| request.header(name, value));
        let request = request.body(self.sent.body).build();
        let mut request = request.map_err(|error| HttpError::Invalid(transport::causes(&error.without_url())))?;
        if let Some(authorization) = &credentials.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
            // A compressed response could not be searched for the token.
            request.headers_mut().remove(ACCEPT_ENCODING);
        }

        let response = client.execute(request).await.map_err(|error| match LocalAddress::behind(&error) {
            Some(why) => HttpError::Forbidden(format!("{subject}: {why}")).into(),
            None => down(transport::causes(&error.without_url())),
        })?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = response.headers().iter().map(|(name, value)| (name.to_string(), text(value.as_bytes())));
        let (code, headers): (_, Vec<_>) = (response.status().as_u16(), headers.collect());
        let body = transport::bounded_body(response, CALL_REPLY_BYTES).await.map_err(nonsense)?;
        if headers.iter().map(|own| own.1.as_bytes()).chain([&*body]).any(|part| credentials.are_quoted_in(part)) {
            return Err(nonsense(format!(
                "the response, with the code {code}, was dropped since it quotes the Secret"
            )));
        }
        Ok(HttpResponse { code, headers, body })
    }
}

/// Without the path and the query, which may hold a secret.
impl std::fmt::Display for Outbound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.method, AllowedHosts::entry_for(&self.url))
    }
}
