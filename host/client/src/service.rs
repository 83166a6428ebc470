//! Builds a `kube::Client`. `kube` supplies the credentials and the impersonation headers. The connection is ours,
//! since `kube`'s own refuses two things that kubectl takes: version 1 client certificates, and a self-signed serving
//! certificate that says `CA:TRUE`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use config::{SetupError, files};
use hyper::header::{AUTHORIZATION, HeaderValue, RETRY_AFTER};
use hyper::{Request, Response};
use kube::Config;
use kube::client::{Body, ConfigExt};
use rustls::client::ResolvesClientCert;
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};
use transport::ClientTls;

const MAX_RETRIES: usize = 10;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Retries {
    /// As client-go does: a request is repeated only when the reply has `Retry-After`.
    WhenInvited,
    /// A request is sent once, and fails if its reply has not begun within this time.
    Never { timeout: Duration },
}

struct Connection {
    http: reqwest::Client,
    retries: Retries,
    /// `kube` would send the file's final newline, and takes a minute to notice a new token.
    token_file: Option<PathBuf>,
    sent_name: Option<String>,
}

/// reqwest sends only a URL's own host in the handshake. So for `tls-server-name`, URLs get that name, and this resolves
/// it to the real host.
struct ResolveAs(String);

impl reqwest::dns::Resolve for ResolveAs {
    fn resolve(&self, _: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let addresses = tokio::net::lookup_host((self.0.trim_matches(['[', ']']).to_owned(), 0));
        Box::pin(async move { Ok(Box::new(addresses.await?) as reqwest::dns::Addrs) })
    }
}

/// An address is never sent as a name, and a proxy must be asked for the real host.
fn sent_name(config: &Config) -> Option<String> {
    config.tls_server_name.clone().filter(|name| name.parse::<IpAddr>().is_err() && config.proxy_url.is_none())
}

pub fn build(mut config: Config, retries: Retries) -> Result<kube::Client, SetupError> {
    transport::install_tls_provider();
    let invalid = |error: kube::Error| SetupError::about("kubeconfig", error);
    let user = &mut config.auth_info;
    let token_file = user.token_file.take().filter(|_| user.token.is_none() && user.exec.is_none()).map(PathBuf::from);
    token_file.as_deref().map(files::read).transpose()?;

    let auth = config.auth_layer().map_err(invalid)?;
    // A credential program that gives no token may give a certificate.
    let identity = match config.auth_info.exec {
        Some(_) if auth.is_none() => Some(config.rustls_client_config().map_err(invalid)?.client_auth_cert_resolver),
        _ => client_certificate(&config)?,
    };
    let http = http_client(&config, identity).map_err(|problem| SetupError::about("kubeconfig", problem))?;
    let connection = Arc::new(Connection { http, retries, token_file, sent_name: sent_name(&config) });
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(auth)
        .layer(config.extra_headers_layer().map_err(invalid)?)
        .service_fn(move |request| connection.clone().send(request));
    Ok(kube::Client::new(service, config.default_namespace.trim()))
}

fn client_certificate(config: &Config) -> Result<Option<Arc<dyn ResolvesClientCert>>, SetupError> {
    let read = |key: &str, data: Option<&str>, path: &Option<String>| match data {
        Some(text) => BASE64_STANDARD
            .decode(text.split_whitespace().collect::<String>())
            .map(Some)
            .map_err(|_| SetupError(format!("kubeconfig: {key}-data is not base64"))),
        None => path.as_ref().map(|path| files::read(Path::new(path))).transpose(),
    };
    let user = &config.auth_info;
    let chain = read("client-certificate", user.client_certificate_data.as_deref(), &user.client_certificate)?;
    let key = read("client-key", user.client_key_data.as_ref().map(ExposeSecret::expose_secret), &user.client_key)?;
    let identity = chain.zip(key).map(|(chain, key)| ClientTls::identity(&chain, &key));
    identity.transpose().map_err(|problem| SetupError::about("kubeconfig", problem))
}

fn http_client(config: &Config, identity: Option<Arc<dyn ResolvesClientCert>>) -> Result<reqwest::Client, String> {
    let describe = |error: reqwest::Error| transport::causes(&error);
    let roots = config.root_cert.clone();
    if roots.as_ref().is_some_and(Vec::is_empty) {
        return Err("certificate-authority has no PEM certificate".into());
    }
    let tls = ClientTls {
        roots: roots.into_iter().flatten().map(Into::into).collect(),
        identity,
        server_name: config.tls_server_name.clone(),
        trusts_anyone: config.accept_invalid_certs,
    };
    let mut builder = tls.builder()?;
    if let Some(url) = &config.proxy_url {
        builder = builder.proxy(reqwest::Proxy::all(url.to_string()).map_err(describe)?);
    }
    if sent_name(config).is_some() {
        builder = builder.no_proxy().dns_resolver(ResolveAs(config.cluster_url.host().unwrap_or_default().into()));
    }
    builder.build().map_err(describe)
}

impl Connection {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<reqwest::Body>, BoxError> {
        let (mut head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        if let Some(path) = &self.token_file {
            let token = files::read(path)?;
            let mut value = HeaderValue::from_bytes(&[b"Bearer ", token.trim_ascii()].concat())?;
            value.set_sensitive(true);
            head.headers.insert(AUTHORIZATION, value);
        }
        if let Some(name) = &self.sent_name {
            let mut url = reqwest::Url::parse(&head.uri.to_string())?;
            url.set_host(Some(name))?;
            head.uri = url.as_str().parse()?;
        }
        let attempt = async || {
            let request = Request::from_parts(head.clone(), body.clone()).try_into()?;
            self.http.execute(request).await.map_err(reqwest::Error::without_url)
        };
        if let Retries::Never { timeout } = self.retries {
            let reply = tokio::time::timeout(timeout, attempt()).await;
            return Ok(reply.map_err(|_| format!("it did not answer within {timeout:?}"))??.into());
        }
        let mut reply = attempt().await?;
        for _ in 0..MAX_RETRIES {
            if reply.status().is_success() || !reply.headers().contains_key(RETRY_AFTER) {
                break;
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
            reply = attempt().await?;
        }
        Ok(reply.into())
    }
}
