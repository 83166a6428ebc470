//! A small Kubernetes client, for the command line.

mod kubeconfig;

use std::path::Path;
use std::time::Duration;

use api::{Result, Status};
pub use reqwest::Method;
use serde_json::Value;

use crate::SetupError;

/// As client-go does, a request is repeated only when the server invites it.
const RETRIES: usize = 10;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub server: String,
    token: Option<String>,
}

impl Client {
    /// Finds the server as kubectl does: in `kubeconfig`, the files in `KUBECONFIG`, or `~/.kube/config`.
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, SetupError> {
        kubeconfig::connect(kubeconfig, context)
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.token
            .iter()
            .fold(self.http.request(method, format!("{}{path}", self.server)), reqwest::RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, &Value::Null).await
    }

    /// A list, as the rows that kubectl would print.
    pub async fn table(&self, path: &str) -> Result<Value> {
        self.exchange(Method::GET, path, &Value::Null, "application/json;as=Table;v=v1;g=meta.k8s.io").await
    }

    /// A PATCH is a merge patch. A null body is none.
    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.exchange(method, path, body, api::encoding::media::JSON).await
    }

    async fn exchange(&self, method: Method, path: &str, body: &Value, accept: &str) -> Result<Value> {
        let content_type = if method == Method::PATCH { api::patch::MERGE_PATCH } else { api::encoding::media::JSON };
        let unreachable = |error: reqwest::Error| {
            Status::new(
                503,
                format!("cannot reach the server at {}: {}", self.server, crate::causes(&error.without_url())),
            )
        };
        let mut retries = 0;
        loop {
            let request =
                self.request(method.clone(), path).header("content-type", content_type).header("accept", accept);
            let response = if body.is_null() { request } else { request.body(body.to_string()) }
                .send()
                .await
                .map_err(unreachable)?;
            let (code, is_invited) = (response.status(), response.headers().contains_key("retry-after"));
            let bytes = response.bytes().await.map_err(unreachable)?;
            let reply = api::encoding::json::parse_stored(&bytes).unwrap_or_default();
            if code.is_success() {
                return Ok(reply);
            }
            retries += 1;
            if !is_invited || retries > RETRIES {
                return Err(api::encoding::typed(&reply)
                    .unwrap_or_else(|_| Status::new(code.as_u16(), String::from_utf8_lossy(&bytes))));
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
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
