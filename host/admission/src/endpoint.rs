//! Posts a review to a webhook, for admission or for conversion.

use std::sync::OnceLock;
use std::time::Duration;

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use transport::ClientTls;

/// A reply may hold a whole object, as a patch in base64.
const REPLY_BYTES: usize = 2 * api::limits::BODY_BYTES;

pub struct Endpoint {
    url: String,
    ca: Option<Vec<u8>>,
    /// The version of the review that both sides speak.
    version: String,
    client: OnceLock<Result<reqwest::Client, String>>,
}

/// envtest writes `https://host//path`, and relies on kube-apiserver to clean that.
fn with_single_slashes(url: String) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url };
    let mut rest: Vec<char> = rest.chars().collect();
    rest.dedup_by(|next, last| *next == '/' && *last == '/');
    format!("{scheme}://{}", String::from_iter(rest))
}

impl Endpoint {
    pub fn new(config: &Value, versions: &Value) -> Self {
        let service = &config["service"];
        let in_cluster = || {
            format!(
                "https://{}.{}.svc:{}{}",
                service["name"].text(),
                service["namespace"].text(),
                service["port"].as_i64().unwrap_or(443),
                service["path"].text()
            )
        };
        Self {
            url: with_single_slashes(config["url"].as_str().map_or_else(in_cluster, String::from)),
            ca: config["caBundle"].as_str().and_then(|bundle| BASE64_STANDARD.decode(bundle).ok()),
            version: versions.texts().find(|version| ["v1", "v1beta1"].contains(version)).unwrap_or("v1").into(),
            client: OnceLock::new(),
        }
    }

    /// Returns the review's `response`.
    pub async fn review(
        &self,
        group: &str,
        kind: &str,
        mut request: Value,
        timeout: Duration,
    ) -> Result<Value, String> {
        let client = self
            .client
            .get_or_init(|| ClientTls::trusting(self.ca.as_deref()).and_then(ClientTls::build))
            .as_ref()
            .map_err(String::clone)?;
        let uid = uuid::Uuid::new_v4().to_string();
        request.set("uid", uid.as_str());
        let review = json!({ "apiVersion": format!("{group}/{}", self.version), "kind": kind, "request": request });
        let post = || client.post(format!("{}?timeout={}s", self.url, timeout.as_secs())).json(&review);
        let reply = tokio::time::timeout(timeout, transport::json_reply_with_retries(post, REPLY_BYTES)).await;
        let response = reply.map_err(|_| format!("it did not answer within {timeout:?}"))??.unset("response");
        if response.is_null() || (self.version == "v1" && response["uid"] != uid) {
            return Err(format!("expected response.uid={uid:?}, got {}", response["uid"]));
        }
        Ok(response)
    }
}
