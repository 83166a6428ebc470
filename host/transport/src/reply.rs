//! Reads another server's reply, within a limit.

use serde_json::Value;

const RETRIES: usize = 10;

/// A successful reply's body, of at most `limit` bytes.
pub async fn bounded_reply(request: reqwest::RequestBuilder, limit: usize) -> Result<Vec<u8>, String> {
    successful_body(request.send().await.map_err(describe)?, limit).await
}

fn describe(error: reqwest::Error) -> String {
    causes(&error.without_url())
}

/// As [`json_reply`], and as client-go does, it asks again when the server invites that with `Retry-After`. The caller
/// sets a timeout on the whole.
pub async fn json_reply_with_retries(
    request: impl Fn() -> reqwest::RequestBuilder,
    limit: usize,
) -> Result<Value, String> {
    let mut retries = 0..RETRIES;
    loop {
        let response = request().send().await.map_err(describe)?;
        let may_retry =
            response.status() == reqwest::StatusCode::TOO_MANY_REQUESTS || response.status().is_server_error();
        let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        match seconds.filter(|_| may_retry && retries.next().is_some()) {
            Some(seconds) => tokio::time::sleep(std::time::Duration::from_secs(seconds)).await,
            None => return api::encoding::json::parse_stored(&successful_body(response, limit).await?),
        }
    }
}

async fn successful_body(response: reqwest::Response, limit: usize) -> Result<Vec<u8>, String> {
    if !response.status().is_success() {
        let verb = if response.status().is_client_error() { "rejected our request with" } else { "answered" };
        return Err(format!("the server {verb} {}", response.status()));
    }
    bounded_body(response, limit).await
}

/// A reply's body, of at most `limit` bytes.
pub async fn bounded_body(mut response: reqwest::Response, limit: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limit {
            return Err(format!("the reply exceeds the limit of {limit} bytes"));
        }
    }
    Ok(bytes)
}

pub async fn json_reply(request: reqwest::RequestBuilder, limit: usize) -> Result<Value, String> {
    api::encoding::json::parse_stored(&bounded_reply(request, limit).await?)
}

/// An error and its causes on one line.
pub fn causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
