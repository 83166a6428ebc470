//! One request through `http`.

use std::time::Duration;

use api::limits::{BODY_BYTES, CALL_REPLY_BYTES};
use reqwest::{Method, Url};
use runtime::{HttpError, HttpRequest, HttpResponse};
use transport::{AllowedHosts, LocalAddress};

use super::Actor;

/// With these, a request could reach another site behind an allowed address, or be framed in two ways.
const HOSTS_OWN_HEADERS: [&str; 6] = ["host", "connection", "content-length", "transfer-encoding", "upgrade", "te"];

/// A request that is well formed, and for an allowed host.
pub struct Outbound {
    client: reqwest::Client,
    request: reqwest::Request,
}

pub fn prepare(actor: &Actor, sent: HttpRequest) -> Result<Outbound, HttpError> {
    let url = Url::parse(&sent.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or_else(|| HttpError::Invalid("the URL must be a whole http:// or https:// one".into()))?;
    let method = Method::try_from(sent.method.as_str()).ok().filter(|method| method != Method::CONNECT);
    let method = method.ok_or_else(|| HttpError::Invalid("the method is not one that can be sent".into()))?;
    if sent.body.len() > BODY_BYTES {
        return Err(HttpError::Invalid(format!("the request's body exceeds the limit of {BODY_BYTES} bytes")));
    }
    let refusal = || {
        HttpError::Forbidden(format!("{} is not in spec.allowedHosts (--allow-host)", AllowedHosts::entry_for(&url)))
    };
    let client = actor.hosts.client(&url).ok_or_else(refusal)?.map_err(HttpError::Failed)?;
    let headers = sent.headers.iter().filter(|(name, _)| !HOSTS_OWN_HEADERS.contains(&&*name.to_ascii_lowercase()));
    let request = headers.fold(client.request(method, url), |request, (name, value)| request.header(name, value));
    let request = request.body(sent.body).build();
    Ok(Outbound {
        request: request.map_err(|error| HttpError::Invalid(transport::causes(&error.without_url())))?,
        client,
    })
}

impl Outbound {
    /// Whether its method only reads.
    pub fn is_safe(&self) -> bool {
        self.request.method().is_safe()
    }

    pub async fn send(self, timeout: Duration) -> Result<HttpResponse, HttpError> {
        let subject = self.to_string();
        let failed = |cause: String| HttpError::Failed(format!("{subject}: {cause}"));
        let exchange = async {
            let response = self.client.execute(self.request).await.map_err(|error| {
                match LocalAddress::behind(&error).map(ToString::to_string) {
                    Some(why) => HttpError::Forbidden(format!("{subject}: {why}")),
                    None => failed(transport::causes(&error.without_url())),
                }
            })?;
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            let headers = response.headers().iter().map(|(name, value)| (name.to_string(), text(value.as_bytes())));
            let (code, headers) = (response.status().as_u16(), headers.collect());
            let body = transport::bounded_body(response, CALL_REPLY_BYTES).await.map_err(failed)?;
            Ok(HttpResponse { code, headers, body })
        };
        let late = |_| failed(format!("no whole response came within {timeout:?}"));
        tokio::time::timeout(timeout, exchange).await.map_err(late)?
    }
}

/// Without the path and the query, which may hold a secret.
impl std::fmt::Display for Outbound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.request.method(), AllowedHosts::entry_for(self.request.url()))
    }
}
