//! One call of Kubernetes' REST API that the server makes for a plugin: to itself, or to its parent.

use std::sync::Arc;

use api::encoding::media;
use api::options::Query;
use api::request::{Action, User};
use api::{Result, Status};
use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;

#[derive(Clone)]
pub struct RestRequest {
    pub method: String,
    /// With its query.
    pub path: String,
    pub content_type: String,
    pub accept: String,
    pub body: Bytes,
}

pub struct RestReply {
    pub code: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

#[async_trait]
pub trait RestServer: Send + Sync {
    /// Once a write has returned, the server's own reads of that resource show it. `agent` is the default field
    /// manager. An error is a refusal, or says that there was no answer.
    async fn send(&self, user: &Arc<User>, agent: &str, request: RestRequest) -> Result<RestReply>;
}

impl RestRequest {
    /// A null body is none.
    pub fn json(method: &str, path: String, content_type: &str, body: &Value) -> Self {
        let body = if body.is_null() { Bytes::new() } else { body.to_string().into() };
        Self { method: method.into(), path, content_type: content_type.into(), accept: media::JSON.into(), body }
    }

    pub fn action(&self) -> (Action, Query) {
        let (path, query) = self.path.split_once('?').unwrap_or((&self.path, ""));
        let query = Query::parse(query);
        (Action::parse(&self.method, path, &query), query)
    }
}

impl RestReply {
    /// It keeps the headers that a client acts on.
    pub fn new<'a>(code: u16, headers: impl Iterator<Item = (&'a str, &'a [u8])>, body: Bytes) -> Self {
        let kept = headers.filter(|(name, _)| ["content-type", "warning"].contains(name));
        Self {
            code,
            headers: kept.map(|(name, value)| (name.into(), String::from_utf8_lossy(value).into())).collect(),
            body,
        }
    }

    /// Its `Status`, unless it is a success.
    pub fn successful(self) -> Result<Self> {
        if (200..300).contains(&self.code) {
            return Ok(self);
        }
        let status = serde_json::from_slice::<Status>(&self.body).ok().filter(|status| status.code == self.code);
        Err(status.unwrap_or_else(|| Status::new(self.code, String::from_utf8_lossy(&self.body).trim())))
    }

    pub fn parse(&self) -> Result<Value> {
        api::encoding::json::parse_stored(&self.body)
            .map_err(|problem| Status::new(502, format!("the reply is not JSON: {problem}")))
    }
}
