//! A small Kubernetes client, for the command line and for the parent cluster.

mod kubeconfig;

use std::path::{Path, PathBuf};
use std::time::Duration;

use api::encoding::media;
use api::{Result, Status};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use reqwest::Method;
use serde_json::Value;

use crate::tls::ClientTls;
use crate::{SetupError, files};

/// As client-go does, a request is repeated only when the server invites it.
const RETRIES: usize = 10;
const POD_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(Clone)]
enum Token {
    None,
    Fixed(String),
    /// Read for each request, since a pod's token is replaced every hour.
    File(PathBuf),
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub server: String,
    pub namespace: String,
    token: Token,
    /// With this, a request is sent once, and fails if it takes longer.
    timeout: Option<Duration>,
}

/// Text that stays one step of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    // A URL parser would take these for the same folder and its parent, even escaped once.
    if matches!(text, "." | "..") {
        text.replace('.', "%252E")
    } else {
        utf8_percent_encode(text, RESERVED).to_string()
    }
}

/// An empty namespace stands for all, or for none.
pub fn collection_path(group: &str, version: &str, namespace: &str, plural: &str) -> String {
    let root = if group.is_empty() { "/api".into() } else { format!("/apis/{}", escape(group)) };
    let within = if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escape(namespace)) };
    format!("{root}/{}{within}/{}", escape(version), escape(plural))
}

impl Client {
    /// Finds the server as kubectl does: in `kubeconfig`, the files in `KUBECONFIG`, or `~/.kube/config`.
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, SetupError> {
        kubeconfig::connect(kubeconfig, context)
    }

    /// The cluster that this pod runs in, as its service account.
    pub(crate) fn in_cluster() -> Result<Self, SetupError> {
        let [Ok(host), Ok(port)] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(std::env::var) else {
            return Err(SetupError(
                "--api-service: this is not a pod, since KUBERNETES_SERVICE_HOST is not set: give --kubeconfig".into(),
            ));
        };
        let (account, host) = (Path::new(POD_ACCOUNT), if host.contains(':') { format!("[{host}]") } else { host });
        let tls = ClientTls { ca: Some(files::read(&account.join("ca.crt"))?), ..ClientTls::default() };
        Ok(Self {
            http: tls.build().map_err(|problem| SetupError::about(POD_ACCOUNT, problem))?,
            server: format!("https://{host}:{port}"),
            namespace: read_text(&account.join("namespace"))?,
            token: Token::File(account.join("token")),
            timeout: None,
        })
    }

    pub(crate) fn impatient(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.get_as(path, media::JSON).await
    }

    pub async fn get_as(&self, path: &str, accept: &str) -> Result<Value> {
        self.exchange(Method::GET, path, &Value::Null, accept).await
    }

    /// A PATCH is a merge patch. A null body is none.
    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.exchange(method, path, body, media::JSON).await
    }

    /// A successful GET, whose body may take any time.
    pub async fn stream(&self, path: &str) -> Result<reqwest::Response> {
        self.in_time(self.open(Method::GET, path, &Value::Null, media::JSON)).await
    }

    async fn exchange(&self, method: Method, path: &str, body: &Value, accept: &str) -> Result<Value> {
        let whole = async {
            let bytes =
                self.open(method, path, body, accept).await?.bytes().await.map_err(|error| self.unreachable(error))?;
            api::encoding::json::parse_stored(&bytes)
                .map_err(|problem| Status::new(502, format!("the reply from {} is not JSON: {problem}", self.server)))
        };
        self.in_time(whole).await
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(limit) = self.timeout else { return work.await };
        tokio::time::timeout(limit, work)
            .await
            .unwrap_or_else(|_| Err(Status::new(503, format!("{} did not answer within {limit:?}", self.server))))
    }

    fn unreachable(&self, error: reqwest::Error) -> Status {
        Status::new(503, format!("cannot reach the server at {}: {}", self.server, crate::causes(&error.without_url())))
    }

    async fn open(&self, method: Method, path: &str, body: &Value, accept: &str) -> Result<reqwest::Response> {
        let content_type = if method == Method::PATCH { api::patch::MERGE_PATCH } else { media::JSON };
        let mut retries = if self.timeout.is_some() { 0 } else { RETRIES };
        loop {
            let request = self
                .http
                .request(method.clone(), format!("{}{path}", self.server))
                .header("content-type", content_type)
                .header("accept", accept);
            let request = match &self.token {
                Token::None => request,
                Token::Fixed(token) => request.bearer_auth(token),
                Token::File(path) => request.bearer_auth(read_text(path).map_err(Status::internal)?),
            };
            let request = if body.is_null() { request } else { request.body(body.to_string()) };
            let response = request.send().await.map_err(|error| self.unreachable(error))?;
            if response.status().is_success() {
                return Ok(response);
            }
            if retries == 0 || !response.headers().contains_key("retry-after") {
                let (code, text) = (response.status().as_u16(), response.text().await.unwrap_or_default());
                let status = serde_json::from_str::<Status>(&text).ok().filter(|status| status.code == code);
                return Err(status
                    .unwrap_or_else(|| Status::new(code, format!("{code} from {}: {}", self.server, text.trim()))));
            }
            retries -= 1;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

fn read_text(path: &Path) -> Result<String, SetupError> {
    Ok(String::from_utf8_lossy(&files::read(path)?).trim().into())
}

/// A successful reply's body, of at most `limit` bytes.
pub(crate) async fn bounded_reply(request: reqwest::RequestBuilder, limit: usize) -> Result<Vec<u8>, String> {
    let describe = |error: reqwest::Error| crate::causes(&error.without_url());
    let (mut response, mut bytes) = (request.send().await.map_err(describe)?, Vec::new());
    if !response.status().is_success() {
        return Err(format!("the server answered {}", response.status()));
    }
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limit {
            return Err(format!("the reply exceeds the limit of {limit} bytes"));
        }
    }
    Ok(bytes)
}

pub(crate) async fn json_reply(request: reqwest::RequestBuilder, limit: usize) -> Result<Value, String> {
    api::encoding::json::parse_stored(&bounded_reply(request, limit).await?)
}
