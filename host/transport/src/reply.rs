//! Reads another server's reply, within a limit.

use serde_json::Value;

/// A successful reply's body, of at most `limit` bytes.
pub async fn bounded_reply(request: reqwest::RequestBuilder, limit: usize) -> Result<Vec<u8>, String> {
    let describe = |error: reqwest::Error| causes(&error.without_url());
    let mut response = request.send().await.map_err(describe)?;
    let mut bytes = Vec::new();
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

pub async fn json_reply(request: reqwest::RequestBuilder, limit: usize) -> Result<Value, String> {
    api::encoding::json::parse_stored(&bounded_reply(request, limit).await?)
}

/// An error and its causes on one line.
pub fn causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
