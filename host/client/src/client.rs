//! Requests with JSON bodies, whose failures are a [`Status`].

use std::path::Path;

use api::encoding::media;
use api::{Result, Status};
use bytes::Bytes;
use config::SetupError;
use futures::{Stream, TryStreamExt};
use http_body_util::BodyExt;
use hyper::{Method, Request};
use kube::client::Body;
use serde_json::Value;

use crate::kubeconfig;
use crate::service::{self, Retries};

#[derive(Clone)]
pub struct Client {
    pub(crate) kube: kube::Client,
    server: String,
    retries: Retries,
}

impl Client {
    /// Finds the server as kubectl does: in `kubeconfig`, the files in `KUBECONFIG`, or `~/.kube/config`.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        retries: Retries,
    ) -> Result<Self, SetupError> {
        Self::new(kubeconfig::load(kubeconfig, context).await?, retries)
    }

    /// The cluster that this pod runs in, as its service account.
    pub fn in_cluster(retries: Retries) -> Result<Self, SetupError> {
        Self::new(kubeconfig::in_cluster()?, retries)
    }

    fn new(config: kube::Config, retries: Retries) -> Result<Self, SetupError> {
        let server = config.cluster_url.to_string().trim_end_matches('/').into();
        Ok(Self { kube: service::build(config, retries)?, server, retries })
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn namespace(&self) -> &str {
        self.kube.default_namespace()
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.get_as(path, media::JSON).await
    }

    pub async fn get_as(&self, path: &str, accept: &str) -> Result<Value> {
        self.request_json(Method::GET, path, &Value::Null, accept).await
    }

    /// A PATCH is a merge patch. A null body is none.
    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.request_json(method, path, body, media::JSON).await
    }

    /// The same server, as another user whom this one may impersonate.
    pub fn impersonating(&self, user: &str) -> Self {
        let (inner, user) = (self.kube.clone(), hyper::header::HeaderValue::try_from(user).ok());
        let send = move |mut request: Request<Body>| {
            let (inner, user) = (inner.clone(), user.clone());
            async move {
                request.headers_mut().insert("impersonate-user", user.ok_or("the user's name is not valid")?);
                Ok::<_, tower::BoxError>(inner.send(request).await?)
            }
        };
        Self { kube: kube::Client::new(tower::service_fn(send), self.namespace()), ..self.clone() }
    }

    /// Sends any request, and returns the reply whatever its code, if its body has at most `limit` bytes.
    pub async fn exchange(&self, request: Request<Bytes>, limit: usize) -> Result<hyper::Response<Bytes>> {
        let reply = self.kube.send(request.map(Body::from)).await.map_err(|error| self.to_status(error))?;
        let (head, body) = reply.into_parts();
        let body = http_body_util::Limited::new(body, limit).collect().await.map_err(|error| {
            Status::new(502, format!("the reply from {} broke off, or exceeds {limit} bytes: {error}", self.server))
        })?;
        Ok(hyper::Response::from_parts(head, body.to_bytes()))
    }

    /// Server-side apply, with force.
    pub async fn apply(&self, path: &str, manager: &str, object: &Value) -> Result<()> {
        let path = format!("{path}?force=true&fieldManager={}", crate::paths::escape(manager));
        self.request_as(Method::PATCH, &path, api::patch::APPLY_PATCH, object, media::JSON).await.map(drop)
    }

    /// The body of a successful GET, as it arrives.
    pub async fn stream<'a>(&'a self, path: &str) -> Result<impl Stream<Item = Result<Bytes>> + use<'a>> {
        let body = self.request(Method::GET, path, &Value::Null, media::JSON).await?;
        Ok(body.into_data_stream().map_err(|error| self.to_status(error)))
    }

    async fn request_json(&self, method: Method, path: &str, body: &Value, accept: &str) -> Result<Value> {
        let whole = async {
            let reply = self.request(method, path, body, accept).await?;
            let bytes = reply.collect_bytes().await.map_err(|error| self.to_status(error))?;
            api::encoding::json::parse_stored(&bytes)
                .map_err(|problem| Status::new(502, format!("the reply from {} is not JSON: {problem}", self.server)))
        };
        let Retries::Never { timeout } = self.retries else { return whole.await };
        let late = |_| Status::new(503, format!("{} did not answer within {timeout:?}", self.server));
        tokio::time::timeout(timeout, whole).await.map_err(late)?
    }

    /// Returns the body of a successful reply.
    async fn request(&self, method: Method, path: &str, body: &Value, accept: &str) -> Result<Body> {
        let content_type = if method == Method::PATCH { api::patch::MERGE_PATCH } else { media::JSON };
        self.request_as(method, path, content_type, body, accept).await
    }

    async fn request_as(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
        accept: &str,
    ) -> Result<Body> {
        let body = if body.is_null() { Body::empty() } else { body.to_string().into_bytes().into() };
        let head =
            Request::builder().method(method).uri(path).header("content-type", content_type).header("accept", accept);
        let reply =
            self.kube.send(head.body(body).map_err(Status::internal)?).await.map_err(|error| self.to_status(error))?;
        if reply.status().is_success() {
            return Ok(reply.into_body());
        }
        let code = reply.status().as_u16();
        let bytes = reply.into_body().collect_bytes().await.unwrap_or_default();
        let status = serde_json::from_slice::<Status>(&bytes).ok().filter(|status| status.code == code);
        let text = String::from_utf8_lossy(&bytes);
        Err(status.unwrap_or_else(|| Status::unexpected_response(code, &self.server, text.trim())))
    }

    pub(crate) fn to_status(&self, error: kube::Error) -> Status {
        let cause = match error {
            kube::Error::Api(status) => return Status::new(status.code, status.message),
            kube::Error::Service(cause) => transport::causes(&*cause),
            other => other.to_string(),
        };
        Status::new(503, format!("cannot reach the server at {}: {cause}", self.server))
    }
}
